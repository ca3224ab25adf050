from streamenc.cli.app import main

main()
