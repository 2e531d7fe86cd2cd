# Meant to count Collatz steps, but the sequence goes 4, 2, 1, 4 and never reaches 0.
def steps(n):
    count = 0
    while n != 0:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    return count

result = steps(27)
