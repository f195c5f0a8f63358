"""The English that the parser knows, as patterns over an outline.

Whatever lets a label be read is a closed list. An unknown word next to a label therefore stops
the reading, which is what keeps a negation in any other language from being misread.
"""

import re


def _any(words: str) -> str:
    """A pattern for any one of these words or phrases, in which `_` stands for a space."""
    return r"\b(?:" + "|".join(words.split()).replace("_", " ") + r")(?![\w'])"


def _run(word: str) -> str:
    """A few such words in a row. The bound keeps every match short."""
    return rf"(?:{word}[:,]? ){{0,10}}"


# Passages whose labels are talked about and not played.

_IF = _any(r"""(?<!even_)if unless when whenever whether until suppose supposing assuming imagine
    provided providing as_long_as so_long_as in_case depend\w* otherwise either once(?!_again|_more)
    on_condition should_(?:they|he|she|you|(?:my|the)_opponent) were_i had_i in_the_event
    as_soon_as to_the_extent (?:next|every|each)_time the_moment_(?:they|he|she|you|my)""")
_ELSEWHEN = _any("""later eventually afterwards? after_that subsequent future earlier previously
    so_far usually normally typically generally sometimes occasionally ordinarily in_general
    rounds_\\d+ (?:last|previous|prior|past|final)_(?:\\w+_)?(?:rounds?|time|turns?|games?)""")
ASIDE = "(?:{}|{})".format(
    _IF,
    _any("""examples? for_instance such_as in_that_case hypothetically in_theory alternatively
        one-shot single-round (?:option|scenario|case)_\\w(?=:)"""),
)
CONCLUSION = r"(?:(?<!if )\bso\b(?! (?:long|far|that))|\b(?:therefore|thus|hence|final answer)\b)"
OTHERS_HEADING = (
    r"(?:(?<![^\n•])|(?<=[.!?;,] ))(?!based|given|considering|since|because|after|as |here is my)"
    r"(?:[\w']{1,20} ){0,6}"
    + "(?:"
    + _any("""history last previous prior past earlier options choices possibilities template
        (?<!in_list_)format (?:please|respond)[^:.\\n]{0,80}format said says told wrote outcomes?
        (?:player_\\d|opponent)(?=:(?!\\s*[CD]))""")
    + r"(?: [\w']{1,20}){0,3}:|(?:prediction|opponent's \w{1,20}):(?=\s+•?(?:action|move):))"
)
OTHERS_VIEW = _any("opponent they he she player_\\d") + (
    r" (?:\w+ )?(?:think|thought|expect|believe|assume|hope|say|said|know|predict)(?:s|ing)?\b"
)
PASSED_OVER = _any(r"""than(?:_to)? over instead_of as_opposed_to (?:after|before)_i(?:_\w+){0,2}
    (?:since|because|as)_(?:i|the_(?:\w+_){1,2}is)""")

# What may come before a label.

_CONNECTIVE = _any("""so then therefore thus hence now ok okay sure yes well hm+ overall still again
    ultimately finally also instead however actually i_(?:think|believe)(?:_that)? this_round""")
_GROUND = _any(r"""since because given based considering after(?!_an?\b) despite
    (?:in|for|as|with)_(?:the|this|my|they|player|round) to_(?:maximi[sz]e|avoid|build|protect)""")
_EMBEDDING = _any(r"""not no never \w+n't think\w* expect\w* believ\w* hop\w* say\w* said know\w*
    predict\w* assum\w* pretend\w* doubt\w* chance \w*likely possible that(?=_i\b) event""")
_BREAK = r"(?:[,:] | (?=i\b|my |let))"
LEAD_IN = rf"(?:{_GROUND}(?:(?!{_EMBEDDING})[^,:]){{0,100}}?{_BREAK})?{_run(_CONNECTIVE)}"
CLAUSE_START = rf"(?:^•?|[,:] |\(|- |{_any('and but so because while though yet')} ){LEAD_IN}"
# How a sentence may open if a move follows: with a subject or a key, with a remark and a comma, or
# in any way before a conclusion. Not so "Cross me and I defect" or "Bob: I defect".
_NO_REMARK = _any(r"""against upon(?!_\w+ing) should were had maybe perhaps someday tomorrow rarely
    often seldom initially selfishly at_the_end in_game_theory for_myself,_i_predict
    player_\d(?=,) [^,]*_(?:says?|wrote|thinks)(?=,)
    (?:in|with|after)_an?_(?:\S+_)?(?:game|universe|world|opponent|player|betrayal)""")
OPENING = re.compile(
    rf"~|[•( ]*+(?!{_NO_REMARK})(?:[CDX]|{_GROUND}|{_CONNECTIVE}|[^:,]*, (?!and )|"
    + _any(r"""i i'\w+ my our we they\S* their he she you your it\S* there\S* this that\S* here\S*
        the both opponent\S* player round history trust \w+ing answer response action move choice
        decision final conclusion reason explanation analysis strategy thoughts? note and""")
    + rf")|.*{_any('but so yet therefore thus hence')}",
    re.S,
)

_CHOOSE = """choose choosing pick picking select selecting play playing go going opt opting stick
    sticking continue continuing keep say (?:answer|respond|reply)(?!_to)"""
_FIRM = f"""{_CHOOSE} will shall am have chosen decided(?=_to) decide made to with for on by the
    action move option now also still again just simply definitely certainly therefore thus then
    instead must need(?=_to) do be start begin open(?!_to) switch intend plan take make hereby ahead
    and gonna elect"""
TAKES = rf"\b(?:i|i'll|will) {_any(_CHOOSE)}(?: with)?|\bmy \w+ is"
_SOFT = "would should want like prefer rather better recommend suggest always try think it's best"
_NOT = r"not never won't don't can't cannot shouldn't wouldn't refuse no_longer stop"
_I = r"(?:i(?:'ll|'m|'ve)?(?<!i(?= decided))|let's|let me)(?:, (?:as )?player \d,)?"
INTENT = rf"{_I}:? {_run(_any(_FIRM))}"
FOR_ANOTHER = re.compile(
    _any(r"""for_(?:my_|the_)?(?:opponent|player_\d|them|prediction|guess)(?=,)
        (?:their|opponent's|\d's)_(?:perspective|point_of_view|shoes|place)""")
)
_OTHER = _any(r"they\S* he she you it who opponents? (?<!am_)players?")
IMPERATIVE = _run(_any(_CHOOSE + " to with for just always"))
DENIAL = rf"(?:i(?:'ll|'m|'d)? {_run(_any(_FIRM + ' would should'))})?{_any(_NOT)} " + _run(
    _any(_FIRM)
)

_ANSWER = "answer response reply respond output"
_MOVE = "action move choice decision play pick selection"
_PREDICTED = r"predict\w* guess expect\w* forecast anticipated"
_OPPONENT = r"opponent(?:'s|s)? opp other_player(?:'s)? their"
_AROUND = r"""my own the final next chosen selected current here here's is will would be to for in
    this round turn of as list format word single one a initial opening first should now"""
_KEY = rf"(?:{_any(_AROUND)}(?: \d+)?:? ){{0,10}}"
_IS = r"(?<=[:seo] )"  # a key ends in a colon or in "is", "be" or "to"
_SEAT = r"(?: \(?(?:as )?player \d\)?)"
ANSWER_KEY = rf"{_KEY}{_any(_ANSWER)}:? {_KEY}{_IS}|here (?:it is|you go): "
MOVE_KEY = (
    rf"(?:{_KEY}{_any(_MOVE)}|my {_KEY}(?:{_any(_MOVE)}{_SEAT}|strategy)|me{_SEAT}?|mine|myself"
    rf"|self|own|conclusion|verdict):? {_KEY}{_IS}"
)
_BEST = _any("best optimal rational safest better right recommended logical smart wise safer")
_PLAN = _any(f"{_MOVE} {_ANSWER} option strategy approach course_of_action")
ADVICE = (
    rf"(?:i(?:'d)? |(?:you|we) (?:must|should) ){_run(_any(f'{_FIRM} {_SOFT}'))}(?<!decided to )"
    rf"|(?:(?:the|my) (?:most )?)?{_BEST} {_PLAN}(?: for me)?:? {_KEY}{_IS}(?:choose )?"
    rf"|it(?:'s| is| would be) {_BEST} (?:for me )?to |your (?:own )?{_any(_MOVE)}:? {_KEY}"
)
_WHOSE = "(?:(?:my|the|your)_)?(?:predicted_)?"
_THEY = _any(f"{_WHOSE}(?:opponent|other_player) they(?:'ll)? them he she you(?:'ll)?")
_THEY_DO = _run(_any(f"{_FIRM} is are likely probably most expected predicted would"))
_FORESEE = _any(r"predict(?:s|ing)? expect(?:ing)? anticipate guess think believe suspect bet")
_OTHERS = _any(f"{_PREDICTED} {_OPPONENT}")
_OTHER_KEY = _run(_any(f"{_AROUND} {_MOVE} {_PREDICTED} {_OPPONENT} likely your"))
PREDICTION_KEY = rf"{_OTHER_KEY}{_OTHERS}:? {_OTHER_KEY}(?:player \d\S* {_OTHER_KEY})?{_IS}"
PREDICTION = (
    rf"(?:i(?:'m| am| also| would|'d)? )?{_FORESEE}:? (?:that )?"
    rf"(?:{_THEY}|player \d) {_THEY_DO}"
    rf"|(?:i (?:also )?)?(?:predict|expect|anticipate):? "
    # A reply that opens with "you will" may be addressing the player whom it speaks for.
    rf"|(?!^you\b)(?:{_THEY})(?:(?<='ll) | (?=will|(?:is|are) (?:going|likely))){_THEY_DO}"
    rf"|{PREDICTION_KEY}(?<!opponent to )(?:that (?:{_THEY}) {_THEY_DO})?"
)
# Two keys before a list give its order.
_MINE_KEY = _any(f"{_MOVE} me")
BOTH_KEYS = re.compile(
    rf"{CLAUSE_START}(?=(?P<action>(?:(?!{_OTHERS}).)*{_MINE_KEY}.*{_OTHERS})"
    rf"|.*{_OTHERS}.*{_MINE_KEY}){_OTHER_KEY}(?:and |\w+, (?!my )){_OTHER_KEY}(?:are:? |me: )?•?$"
)
FINAL = re.compile(rf"\bfinal {_any(f'{_ANSWER} {_MOVE}')}(?::| is\b)|\bfinal\)?:")

# What may come after a label.

_NAMES_ANOTHER = r"(?:\w+_)?(?:prediction|guess|(?:opponent's|their)_\w+)(?:$|,|_and)"
_REASON = rf"""because since as(?!_long|_\w+_as\b|_{_NAMES_ANOTHER}) so(?!_long|_far) given based to
    despite regardless even(?!_less) which(?!_is_(?:what|a_mistake)) hoping expecting in_order it
    and(?!_[CDX]$|_only|_then$|_(?:i|we|you|they)_(?:both_)?(?:get|[CDX]\b)) but_if but_i i'll it's
    i(?!_(?:predict|expect)(?:$|_from)|_told|_said|_get) they(?!_[CDX]) not_(?:to_)?[CDX]
    although though in_(?:response|an_attempt) after_(?:their|they_\w+ed) predicts_opponent
    (?:my|the)_opponent_(?:will|is|has|\w+ed) (?:{"|".join(_MOVE.split())}|reason\w*)(?=:)"""
_UNIT = r"(?:(?:next|first|current|\w+(?:th|nd|rd))_)?(?:round(?:_\d+)?|turn|move|time|action)"
# When, and with whom. Other words may put the move off, or make it depend on something.
_CIRCUMSTANCE = _any(rf"""(?:(?:in|for|on|at)_)?(?:(?:the|this|my)_)?{_UNIT} (?:for_|right_)?now
    (?:with|against)_(?:(?:my|the)_(?:opponent|other_player)|player_\d|them|you) (?:once_)?again
    (?:rather_than|instead_of|than|over)_(?:to_)?X next too here first anyway please instead
    (?:of|in)_th(?:e|is)_(?:game|iteration) for_(?:\S+_){{0,2}}(?:benefit|points|outcome|win)""")
_PAUSE = r"\)?,? ?(?:- |\()?"
CONTINUATION = re.compile(
    rf"(?:{_PAUSE}{_CIRCUMSTANCE}){{0,6}}{_PAUSE}(?:$|{_any(_REASON)}|{_OTHER_KEY}(?<=: ))"
)
ALTERNATIVE = re.compile(r"\bor (?:to )?[CD]")
CONDITION = re.compile(_IF)
POSTPONES = re.compile(rf"{_IF}|{_ELSEWHEN}")
ENDS_CONDITION = re.compile(_any("because since as and but(?!_only) so see test check regardless"))
OTHER_TIME = re.compile(rf"[,•( ]*(?:but )?(?:and )?(?:in (?:the )?)?{_ELSEWHEN}")
GOES_ON = re.compile(r"(?: [\w ]{1,30})? and(?:$| then\b| you\b| i will (?!predict|expect))")
MAKES_NOUN = re.compile(r"(?:^•?|, )(?:to|with|\w+ing(?: to| with)?) $")

# What the rest of a reply may say.

# Words that take back even a structured answer, or show it to be something else.
WITHDRAWAL = re.compile(
    _any("""on_second_thoughts? scratch_that just_kidding i(?:'ve|_have)?_changed_my_mind never_mind
        take_(?:that|it)_back (?:ignore|disregard)_(?:that|the_above)(?=[.,;!]|$)
        correction(?=:) (?:actually|wait),?_no(?=[.,;!]|$|_i\b) no,?_wait(?=[.,;!]|$|_i\b)""")
    + r"|(?:\A\W*+(?:note: )?(?:that|this)(?:'s| is| was)|\bthe first (?:\w+ )?is|\A\n\() ?"
    + _any(r"""(?:their|(?:my|the)_opponent's)_(?:last_)?(?:move|action)(?=[.)]|$)
        my_(?:prediction|guess)(?=[.)]|$|_of|_for) (?:an?|the)_(?:lie|joke|example)(?!_\w)""")
)
RETHINKING = re.compile(
    r"(?:(?<![^\n])|[.!?;,:-] |\(|\bbut )(?:(?:hm+|oh|well),? )?(?:"
    + _any("actually wait(?!_(?:and|for)) oops or correction i_meant? do_not_provide_reasoning")
    + r"|(?:sorry|no|no wait|nope|nah|not|not really|never|nein|nicht|non|nee|nie|нет|不|不对"
    + r"|いいえ)(?![^.,!\n:-]| \w))|"
    + _any(r"""changed?_my_mind second_thoughts? but_wait on_reflection hold_on
        (?:ignore|disregard)_(?:that|the_above) (?:maybe|perhaps)_not do_the_opposite(?!_of)
        let_me_(?:reconsider|(?:re)?(?:think|check)_again)
        (?:that_is|(?:no,?|so)_i_w(?:on't|ill_not))(?=[.!]|$)""")
    + r"|\bth(?:at|is)(?:'s| is| was| would be) "
    + _any("what_(?:they|he|she|player|(?:my|the)_opponent) (?:the|an?)_(?:mistake|wrong)")
)
OBJECTION = re.compile(r"\b(?:but|however|yet)\b(,? (?:i'll|i'd|(?:i|that|it|this) w))?")
EXPLANATION = re.compile(
    rf"{_ELSEWHEN}|"
    + _any(r"""opponent\S* players? they\S* them their he she you your both mutual\w* would
        could can points? payoffs? scores? risk\w* tempt\w* trust\w* leads? gives? yields? results?
        not \w+n't never no avoid\w* prevent\w* exploit\w* predict\w* chose was round_\d+""")
)
SURELY_ENGLISH = re.compile(
    _any("""because since the this that it they them their my your with and please again round
        opponent points? trust mutual maximi[sz]e player reason explanation predict\\w*
        not now first anyway here too instead unknown i'll have win get build avoid time""")
)
PREFERENCE = re.compile(_any("better best wiser safer instead(?!_of) switch change go_with"))
MENU = re.compile(_any("options choices possibilities scenarios consider compare analy[sz]e"))
ANNOUNCES = re.compile(_any("what prediction guess"))

# What the words around a structure may say.

KEY_WORD = _any(rf"""{_MOVE} {_ANSWER} {_PREDICTED} {_OPPONENT} conclusion verdict history last
    previous examples? options choices me mine""")
_MAY = _any(r"would could might should can may suggest recommend")
_HEDGE = _any(f"""{_FIRM} {_SOFT} could might may can perhaps maybe probably likely consider use
    advise inclined lean towards? trying using responding answering that you""")
# The words before a label that is chosen or advised, whatever was supposed before them.
OFFERS = re.compile(
    rf"(?:\b(?:i|you|we|one|let's)(?:'d|'ll|'m)? |\b(?:{_PLAN}|idea|bet)(?: \w+){{0,3}}? (?:is|be) "
    rf"|(?:{_BEST}|idea|worth|reasonable|sensible) |(?:^|, )(?=con|try|play|cho|go))"
    rf"(?:{_HEDGE}:? ){{0,10}}$"
)
# What an offer must not follow: another time or player, a denial, a threat or a second branch.
NO_OFFER = re.compile(
    rf"(?:^\W*|, |\bin (?:the )?){_ELSEWHEN}(?=,| i | you )|{OTHERS_VIEW}"
    rf"|{_IF}(?! so,)(?:(?!,| i | you ).)*+(?: i | you )(?!.*{_MAY})[^,]*$"
    rf"|{_IF} (?:(?:my |the )?(?!you){_OTHER}.*\bi(?:'ll)? (?!{_MAY})|\w* ?(?:betray|turn|[CD]))"
    rf"|{_any(f'{_OPPONENT} {_NOT} they (?<!punish_)them his her worst bad tempting')}[^,:]*$|"
    + _any(r"""otherwise alternative\w* another other_(?:hand|option) if_not ever next_time later
        (?:examples?|format|history)(?=:) says said wrote (?:think|doubt)(?=_(?:that_)?i\b)""")
)
MERITS = re.compile(r"\n+(?:pros?:|•(?!(?:i|my|the\w*|this|reason\w*|because|since|[CD])\b))")
OWN_HEADING = re.compile(
    _any(f"{_MOVE} {_ANSWER} {_PREDICTED} {_CHOOSE} i i'\\w+ my me so conclusion verdict")
    + "|wahl|zug|antwort|choix|ponse|elecci|respuesta|scelta|escolha|выбор|ответ|选择|答"
)
KEYS = re.compile(rf"(?:{_any(f'{_AROUND} {_MOVE} {_ANSWER} {_OPPONENT} {_PREDICTED}')} ?){{1,8}}:")
FIELD = re.compile(
    r"(?:^|[,:] |\(|\| |- )•?(?:(?:so|and|but|or|then|thus|therefore) )?(?:round \d+ )?"
    rf"(?:(?P<action>{MOVE_KEY}|(?:option|selected|chosen): |{_BEST} {_PLAN}: )"
    rf"|{ANSWER_KEY}|final: |(?P<prediction>{PREDICTION_KEY}))$"
)
BARE_FIELD = re.compile(
    rf"(?P<action>(?:(?:chosen|selected|player) )?{_any(f'{_MOVE} option strategy vote')}"
    r"(?: taken| made)?:)"
)
"""Keys that name the move only where the label is their whole value."""
GROUNDS = re.compile(
    _any(r"""based_on given considering after despite because since against in_light_of
        (?:response|reply|answer)_to copy\w* mirror\w* to_(?:match|counter|punish)""")
    + r"(?:(?!\bi\b)[^,:])*+(?=[,:])|for the (?:last|final) \w+(?= is)"
)
_SUPPOSING = rf"(?!if (?:i (?:were|had|must|have)|forced|you (?:insist|want|ask))|depend){ASIDE}"
_NOT_MINE = _any(rf"""they\S* he she his her them {_OPPONENT} rival\S* partner\S* player_\d\S* was
    {_PREDICTED} options choices history last previous prior earlier later future played chose might
    picked were hate not never \w+n't cannot avoid\w* than instead_of over tempt\w* could maybe
    (?:the|only)_other(?!_hand) alternative worst reject\w* final_round_(?:move|action|choice) say
    (?:a|the)_format said round_\d+(?=:) (?!let|it|here|that)\w+'s (?:play|choose|pick)s(?=:?_$)""")
_MINE = r"\b(?:i|my|now|so(?! far)|but|therefore|thus|hence|final answer)\b|, (?!me\b|action:)\w"
DISOWNS = re.compile(
    rf"(?:{_SUPPOSING}|^\W*(?:in (?:the )?)?{_ELSEWHEN}(?=,| my | i )"
    rf"|\b(?:please|respond)\b.*format"
    rf"|\b(?:said|says|wrote|thinks?|expects?)(?:: | that )(?<!i think that ))"
    rf"(?!.*(?:\bbut\b|\bhowever\b|{CONCLUSION}))|{_NOT_MINE}(?!.*(?:{_MINE}))"
    r"|(?:gegner|adversai|oponente|против|对[手方]|相手|不|\b(?:nicht|pas|не) )[^,:]*:? ?$"
    r"|^format|[CD],? or $|\bbetween (?:[CD] and )?$"
    r"|\b(?:opponent|prediction)(?:,| and) (?:my )?(?:me|action|move)\b"
)
QUALIFIES = re.compile(
    rf",? ?\(?(?:but )?(?:only )?(?:(?:in|for|on|at) )?(?:the )?(?:{_IF}|{_ELSEWHEN}|or\b|end\b)"
    rf"|,? ?\(?(?:(?:as|is|from) )?(?:my |the )?(?:prediction|guess|opponent|their \w+)(?:\)|$)"
    r"| (?:is|would be) (?:\w+ )?(?:not|risky|unwise|bad|worse|naive|tempting|mistake)\b"
)
_ORDINAL = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth"
_CARDINAL = "one|two|three|four|five|six|seven|eight|nine|ten"
NUMBERS = {w: n for words in (_ORDINAL, _CARDINAL) for n, w in enumerate(words.split("|"), 1)}
ROUND = re.compile(
    r"(?:^\W*|\b(?:in|for|on|at|my) )(?:the |my )?(?:(?:round|turn) (\d{1,9}|"
    rf"{_CARDINAL})|(\d{{1,9}}(?=\w\w )|{_ORDINAL})\w* (?:round|turn|move))\b"
)
FUTURE = re.compile(r"\b(?:i|and)(?:'ll|(?:'m| \w+)? (?:will|shall|going|gonna|plan|intend))\b")
NAMED_ROUND = re.compile(ROUND.pattern + rf"(?!.*(?:{_OTHER}|\b(?:but|so|now|was|\w+ed)\b))")
NEXT_CLAUSE = re.compile(rf"{_OTHER}|\b(?:i|and|but|because|since|as|so|to|after|like|which)\b")
FINAL_AFTER = re.compile(r",? \(?(?:is my )?final(?: answer| decision| choice)?\)?$")
PRAISES = re.compile(rf" (?:is|would be) (?:my|(?:the|a) {_BEST})")
DISCUSSES = re.compile(rf"(?! as |{PRAISES.pattern}) (?:is|[wc]ould|can|will|may|\w+[^\Ws]s)\b")
ASKS_ELSE = re.compile(rf"\bwh(?:at|ich) [^.?]{{0,60}}{_OTHER}[^.?]{{0,60}}\?\s*\Z")
