from functools import cache

import pytest
import transformers

from tests.behaviour.reference import build_language_model


@pytest.fixture(scope="session")
def tiny_lm(tmp_path_factory):
    transformers.logging.disable_progress_bar()
    return cache(lambda kind: build_language_model(kind, tmp_path_factory.mktemp("lm") / kind))
