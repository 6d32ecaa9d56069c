import pytest


@pytest.fixture
def quick_figures(monkeypatch, tmp_path):
    """Figures are saved in one format only. Gives each by its title, to look into."""
    from synprobe.report import drawing

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    save, picture, drawn, by_title = drawing.Figure.savefig, drawing.Picture, [], {}

    def saving(figure, *arguments, **options):
        if options["format"] == "svg":
            drawn.append(figure)
            save(figure, *arguments, **options)

    def titled(title, *rest):
        by_title[title] = drawn[-1]
        return picture(title, *rest)

    monkeypatch.setattr(drawing.Figure, "savefig", saving)
    monkeypatch.setattr(drawing, "Picture", titled)
    return by_title
