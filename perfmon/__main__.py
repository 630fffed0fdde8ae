from perfmon.cli.main import main

main()
