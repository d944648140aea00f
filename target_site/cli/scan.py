from shared.commands.scan import commands

app = commands("target")
