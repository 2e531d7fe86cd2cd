# Counts the ways to place n queens so that none attacks another.
def place(n, columns):
    row = len(columns)
    if row == n:
        return 1
    ways = 0
    for column in range(n):
        if all([column != c and abs(column - c) != row - r for r, c in enumerate(columns)]):
            ways += place(n, columns + [column])
    return ways

result = place(8, [])
