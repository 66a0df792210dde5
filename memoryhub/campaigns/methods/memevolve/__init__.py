"""MemEvolve: trace failures to a module of the memory architecture, redesign it, and let the designs compete."""

from memoryhub.campaigns.methods.memevolve.rounds import effort, search
from memoryhub.campaigns.methods.recipe import Recipe
from memoryhub.harness.kinds import Kind

RECIPE = Recipe(
    search,
    effort,
    "Traces failures to one module of a memory architecture, and holds a tournament among new designs of it.",
    kinds=frozenset({Kind.MEMORY_ARCHITECTURE}),
    needs_proposer=None,
    options=("candidates", "finalists", "extra", "creativity"),
)
