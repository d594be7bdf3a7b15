"""Whom a follower serves, against what the two nodes' rules really show."""

import random
from collections import Counter

from meshgate.policy.facts import Facts
from meshgate.policy.rules import MACHINE_OWNER, PUBLIC, Policy, Rule, is_inside, members_of
from meshgate.policy.sameness import Asker, is_within, reading
from meshgate.policy.view import ALL, Selector

GROUPS = [members_of("hr"), members_of("eng")]
NAMES = [PUBLIC, "agent:a", "agent:b", "peer:p", *GROUPS]
SELECTORS = [ALL, Selector.of(["x/**"]), Selector.of(["y/**"]), Selector.of(excepted=["x/**"])]
PATHS = ["x/n.md", "y/n.md", "n.md"]
USERS = [["agent:a"], ["agent:b", GROUPS[0]], ["user:u"], ["user:u", GROUPS[0]], ["user:u", *GROUPS]]


def rules(chance, most):
    return tuple(
        Rule(
            "kb", frozenset(chance.sample(NAMES, chance.randint(1, 2))), chance.choice(SELECTORS), chance.random() < 0.5
        )
        for _ in range(chance.randint(0, most))
    )


def askers(policy, relayed):
    plain = [Asker(name, relayed) for name in (PUBLIC, MACHINE_OWNER, "agent:a", "agent:b", "peer:p")]
    return plain + [Asker(policy.principal_for(names), relayed, names[0]) for names in USERS]


def shown(policy, asker):
    """Each path, and again if its private parts show too."""
    seen = policy.filter(asker.principal, "kb", relayed=asker.relayed)
    paths = [path for path in PATHS if seen and seen.admits(Facts.of(path, {}))]
    return {(path, private) for path in paths for private in (False, is_inside(asker.principal) and not asker.relayed)}


def test_nobody_is_served_more_than_the_leaders_rules_show():
    chance, served = random.Random(1), Counter()
    for _ in range(3000):
        shares, denies = rules(chance, 3), rules(chance, 1)
        ours, theirs = (Policy(shares + rules(chance, 1), denies + rules(chance, 1)) for _ in range(2))
        relayed = chance.random() < 0.3
        for here, there in zip(askers(ours, relayed), askers(theirs, relayed), strict=True):
            assert is_within(reading(ours, "kb"), reading(ours, "kb"), here)
            within = is_within(reading(ours, "kb"), reading(theirs, "kb"), here)
            assert not within or shown(ours, here) <= shown(theirs, there), (ours, theirs, here)
            served[within] += 1
    assert served[True] > served[False] > 1000


def test_a_difference_costs_only_those_whom_it_names():
    def served(ours, theirs, relayed=False):
        both = reading(ours, "kb"), reading(theirs, "kb")
        return [name for name in NAMES[:4] if is_within(*both, Asker(name, relayed))]

    owner, peer = Rule("kb", frozenset({"agent:a"})), frozenset({"peer:p"})
    theirs = Policy((owner, Rule("kb", peer)))
    assert served(Policy((owner, Rule("kb", frozenset({"agent:b"})))), theirs) == [PUBLIC, "agent:a", "peer:p"]
    assert served(Policy((owner, Rule("kb", frozenset({PUBLIC})))), theirs) == ["agent:a", "peer:p"]
    assert served(theirs, Policy(theirs.shares, (Rule("kb", peer),))) == NAMES[:3]
    resharing = Policy((Rule("kb", peer, reshare=True),))
    assert (served(resharing, theirs), served(resharing, theirs, relayed=True)) == (NAMES[:4], NAMES[:3])
