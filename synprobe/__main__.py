from synprobe.cli import main

main()
