# Counts the primes below a limit with a sieve.
def count_primes(limit):
    composite = [False] * limit
    count = 0
    for n in range(2, limit):
        if not composite[n]:
            count += 1
            for multiple in range(n * n, limit, n):
                composite[multiple] = True
    return count

result = count_primes(1000000)
