from candor.cli import main

main(prog_name="candor")
