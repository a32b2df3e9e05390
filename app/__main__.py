from toolscape.cli import main

main()
