from claude_flow.cli import main

main()
