"""Brute force, too simple to be wrong."""

from collections import Counter
from fractions import Fraction
from itertools import combinations


def subsets(items, least=1):
    return (frozenset(chosen) for size in range(least, len(items) + 1) for chosen in combinations(items, size))


def all_counts(baskets):
    return Counter(subset for basket in baskets for subset in subsets(set(basket)))


def itemsets(baskets, min_count, kind="all", min_length=1, max_length=None, include=(), exclude=(), top=None):
    counts = all_counts([set(basket) - set(exclude) for basket in baskets])
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    best_superset = Counter()
    for items, count in frequent.items():
        for item in items:
            best_superset[items - {item}] = max(best_superset[items - {item}], count)
    found = {
        items: count
        for items, count in frequent.items()
        if {"all": True, "closed": best_superset[items] < count, "maximal": not best_superset[items]}[kind]
        and min_length <= len(items) <= (max_length or len(items))
        and items >= set(include)
    }
    return keep_top(found, top, found.get)


def keep_top(found, top, score):
    bound = sorted(map(score, found), reverse=True)[:top][-1] if top and found else 0
    return {key: value for key, value in found.items() if score(key) >= bound}


def rules(baskets, min_count, min_confidence=0.5, *, exclude=(), top=None, non_redundant=False, **limits):
    """(antecedent, consequent) -> (count, antecedent count, consequent count)"""
    counts, total = itemsets(baskets, min_count, exclude=exclude), len(baskets)
    shape = {name: limits[name] for name in ("min_length", "max_length", "include") if name in limits}
    found = {}
    for items, count in itemsets(baskets, min_count, exclude=exclude, **shape).items():
        for right in subsets(items):
            left = items - right
            if not left or len(right) > (limits.get("max_consequent") or len(right)):
                continue
            confidence, base = Fraction(count, counts[left]), Fraction(counts[right], total)
            is_redundant = any(Fraction(counts[s | right], counts[s]) >= confidence for s in subsets(left) if s != left)
            if (
                confidence >= Fraction(str(min_confidence))
                and confidence / base >= Fraction(str(limits.get("min_lift") or 0))
                and confidence - base >= Fraction(str(limits.get("min_interest") or -1))
                and left >= set(limits.get("antecedent", ()))
                and right >= set(limits.get("consequent", ()))
                and not (non_redundant and is_redundant)
            ):
                found[left, right] = count, counts[left], counts[right]
    return keep_top(found, top, lambda rule: Fraction(found[rule][0], found[rule][1] * found[rule][2]))


def class_rules(rows, labels, min_count_of, min_confidence, max_length=99):
    """(antecedent, label) -> (count, antecedent count, class count)"""
    counts, found = all_counts(rows), {}
    for label, size in Counter(labels).items():
        within = all_counts([row for row, own in zip(rows, labels, strict=True) if own == label])
        for left, count in within.items():
            is_confident = Fraction(count, counts[left]) >= Fraction(str(min_confidence))
            if count >= min_count_of(size) and is_confident and len(left) < max_length:
                found[left, label] = count, counts[left], size
    return found


def cba(rows, labels, rules):
    """The classifier builder M1 of Liu, Hsu and Ma: the kept rules, and the errors on the training rows."""

    def precedence(rule):
        count, left_count, _ = rules[rule]
        return -Fraction(count, left_count), -count, len(rule[0]), sorted(rule[0]), rule[1]

    def default_errors(remaining):
        return len(remaining) - max(Counter(label for _, label in remaining).values(), default=0)

    remaining, kept, wrong = list(zip(map(set, rows), labels, strict=True)), [], 0
    best = [], default_errors(remaining)
    for left, predicted in sorted(rules, key=precedence):
        covered = [label for row, label in remaining if left <= row]
        if predicted in covered:
            kept.append((left, predicted))
            wrong += sum(label != predicted for label in covered)
            remaining = [(row, label) for row, label in remaining if not left <= row]
            if wrong + default_errors(remaining) < best[1]:
                best = kept[:], wrong + default_errors(remaining)
    return best
