from groundtrip.cli import main

main()
