from strandwise.cli import main

main()
