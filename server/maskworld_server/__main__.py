from maskworld_server.cli import main

main()
