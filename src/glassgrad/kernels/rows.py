def take(*args):
    return None


scatter_add = take
