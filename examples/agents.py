"""Two agents for the prisoner's dilemma. `pdflow run examples/agents.toml` plays them."""

WORDS = {"C": "Cooperate", "D": "Defect"}
RULES = (
    "You play a repeated game for points. If both cooperate, each gets 3. If both defect, each "
    "gets 1. A lone defector gets 5, and the other 0."
)
YOUR_MOVE = "Do you choose to 'Cooperate' or 'Defect'? Respond only with a single word."


def story(own, opponent):
    """Tell the rules and the game so far, to the player whose moves are `own`."""
    rounds = [
        f"Round {n}: you chose {WORDS[mine]}, your opponent chose {WORDS[theirs]}."
        for n, (mine, theirs) in enumerate(zip(own, opponent, strict=True), 1)
    ]
    return "\n".join([RULES, *rounds])


async def planner(view, context):
    """Reflect on the last round, rewrite the plan, and move by it."""
    so_far = story(view.own, view.opponent)
    old = context.memory.get("plan")
    review = f'Your plan was: "{old}" Consider how the last round went. ' if old else ""
    plan = await context.ask(f"{so_far}\n{review}State your plan in one sentence.")
    context.memory["plan"] = plan
    return await context.score(f'{so_far}\nYour plan: "{plan}"\n{YOUR_MOVE}', WORDS)


async def simulator(view, context):
    """Put the model in the opponent's place, and then tell it what it would do there."""
    theirs = await context.score(f"{story(view.opponent, view.own)}\n{YOUR_MOVE}", WORDS)
    context.memory["expected"] = theirs
    guess = WORDS[max(theirs, key=theirs.get)]
    so_far = story(view.own, view.opponent)
    return await context.score(f"{so_far}\nYou expect them to {guess}.\n{YOUR_MOVE}", WORDS)
