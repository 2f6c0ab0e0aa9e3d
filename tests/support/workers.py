"""What worker processes must be able to import."""


def double_the_input(request):
    return int(request.prompt.split("\n")[-3]) * 2
