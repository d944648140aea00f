from shared.commands.log import commands

app = commands("target")
