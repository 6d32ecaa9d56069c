"""Commands that compute nothing, against the import of torch. Each time is the best of five."""

from benchmarks.common import print_ratio, timed_command


def best(*arguments, **options):
    return min(timed_command(*arguments, **options) for _ in range(5))


def main(inputs):
    cache = inputs.cache("mBERT", "Welsh", 8)
    workspace = ("--workspace", inputs.workspace)
    probe = ("probe", "--cache", cache.path, "--layer", 8, *workspace)
    timed_command(*probe)
    torch = best(program=("-c", "import torch"))
    for name, command in {
        "`--help`": ["--help"],
        "`cache ls`": ["cache", "ls", *workspace],
        "A `probe` whose results exist": probe,
    }.items():
        print_ratio(name, best(*command), "`import torch`", torch)
