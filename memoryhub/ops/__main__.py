from memoryhub.ops.cli import main

main()
