from claude_flow.cli.main import main

main()
