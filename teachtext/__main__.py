from teachtext.cli import main

main()
