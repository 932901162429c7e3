from hardbank.clients.cli.main import main

main()
