from shared.commands.pull import commands

app = commands("target")
