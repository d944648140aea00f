from shared.commands.keys import commands

app = commands("target")
