from holdall.cli import main

main(prog_name="holdall")
