from shared.commands.cache import commands

app = commands("source")
