from survsweep.cli.main import main

main()
