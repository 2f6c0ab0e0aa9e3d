"""What a type says reaches the model, and comes back: names of enums and classes, descriptions and options."""

import dataclasses
import json
import random
from datetime import date
from decimal import Decimal
from enum import Enum, Flag, IntEnum, auto
from typing import Annotated, Literal, NamedTuple

import jsonschema
import pytest
from pydantic import AliasPath, BaseModel, ConfigDict, Field, RootModel, create_model
from typing_extensions import TypedDict

from nola_core import Choice
from nola_core.schema.answers import answer_for
from nola_core.schema.problems import Invalid
from tests.support.probes import answer, called, correction, refusal, request


class Priority(IntEnum):
    """How soon."""

    LOW = 1
    """Can wait."""
    URGENT = 2


class Mood(Enum):
    PLEASED = auto()
    FURIOUS = auto()


class Right(Flag):
    READ = auto()
    WRITE = auto()


class Size(Enum):
    SMALL = "small"


class Rate(Enum):
    VAT = Decimal("0.2")


class Approve(BaseModel):
    reason: str


class Reject(BaseModel):
    reason: str


class Refund(BaseModel):
    reason: str
    amount: int


def schema(returns):
    return request(returns=returns).schema


def test_a_numbered_enum_is_seen_by_name():
    assert schema(Priority) == {"description": "How soon.\nLOW: Can wait.", "enum": ["LOW", "URGENT"], "type": "string"}
    assert schema(Right) == {"items": {"enum": ["READ", "WRITE"], "type": "string"}, "type": "array"}
    assert schema(Literal[Mood.FURIOUS])["const"] == "FURIOUS"
    assert schema(Size)["enum"] == ["small"]
    assert schema(Choice[Priority])["x-descriptions"] == [{"option": "LOW", "when": "Can wait."}]
    assert 'one of "PLEASED", "FURIOUS"' in correction(Mood, '"CALM"')


@pytest.mark.parametrize(
    ("returns", "text", "value"),
    [
        (Mood, '"FURIOUS"', Mood.FURIOUS),
        (Mood, "2", Mood.FURIOUS),
        (Rate, '"VAT"', Rate.VAT),
        (Right, '["READ", "WRITE"]', Right.READ | Right.WRITE),
        (Right, "[]", Right(0)),
        (Right, "3", Right.READ | Right.WRITE),
        (Priority | Mood, '"PLEASED"', Mood.PLEASED),
        (Mood | int, "1", 1),
        (Literal[Size.SMALL], '"small"', Size.SMALL),
        (Literal[Mood.FURIOUS], "2", Mood.FURIOUS),
        (dict[Mood, int], '{"FURIOUS": 1}', {Mood.FURIOUS: 1}),
    ],
)
def test_an_enum_comes_back(returns, text, value):
    result = answer(returns, text)
    assert (result, type(result)) == (value, type(value))


def test_a_number_that_two_enums_have_is_sent_back():
    assert "give a name" in correction(Priority | Mood, "1")


def test_a_choice_among_a_numbered_enum():
    for option in ("URGENT", 2):
        text = json.dumps({"value": option, "probabilities": {option: 1}, "confidence": 1})
        assert answer(Choice[Priority], text).probabilities == {Priority.LOW: 0, Priority.URGENT: 1}


def test_only_members_that_look_alike_are_tagged():
    assert [list(each["properties"]) for each in schema(Approve | Reject | Refund)["anyOf"]] == [
        ["type", "reason"],
        ["type", "reason"],
        ["reason", "amount"],
    ]
    assert "type" not in schema(Approve | Refund)["anyOf"][0]["properties"]
    assert "type" not in Approve.model_json_schema()["properties"]


def test_the_tag_picks_the_class():
    def decide(verdict: Approve | Reject):
        return type(verdict).__name__

    assert answer(list[Approve | Reject], '[{"type": "Reject", "reason": "x"}]') == [Reject(reason="x")]
    assert called(decide, {"verdict": {"type": "Reject", "reason": "x"}}).text == "Reject"
    assert "Reject has type=Reject, reason" in correction(Approve | Reject, '{"reason": "x"}')


@pytest.mark.parametrize("config", [{"extra": "allow"}, {"extra": "forbid", "strict": True}])
def test_a_tag_takes_a_free_key_and_stays_out_of_the_value(config):
    one, two = (create_model(name, __config__=ConfigDict(**config), type=(date, ...)) for name in ("One", "Two"))
    value = answer(one | two, '{"kind": "Two", "type": "2027-01-02"}')
    assert (type(value), value.model_dump()) == (two, {"type": date(2027, 1, 2)})


@pytest.mark.parametrize("text", ['{"reason": "x", "amount": "lots"}', '{"reason": "x", "amount": null}'])
def test_a_malformed_member_is_not_the_other_member(text):
    assert "Refund.amount: " in correction(Approve | Refund, text)


def test_look_alikes_that_can_take_no_tag_are_refused():
    class Own(BaseModel):
        verdict: Approve | Reject

        def __init__(self, **data):
            super().__init__(**data)

    class Width(NamedTuple):
        inches: int

    class Weight(NamedTuple):
        grams: int

    class Email(RootModel[str]): ...

    class Phone(RootModel[str]): ...

    twin = create_model("Approve", reason=(str, ...))
    for returns in (Own, Width | Weight, Email | Phone, list[Approve] | list[Reject], Approve | twin):
        assert refusal(returns=returns).code == "NOLA2002"
    assert refusal(returns=Priority | IntEnum("Risk", ["HIGH", "LOW"])).code == "NOLA2002"


def test_corners_of_fields():
    @dataclasses.dataclass
    class Login:
        age: int = Field(1, title="Age in years")
        city: str = Field("", validation_alias=AliasPath("home", "city"))
        total: int = dataclasses.field(init=False, default=0)
        password: str = "hunter2"

    assert schema(Login)["properties"] == {
        "age": {"default": 1, "description": "Age in years", "type": "integer"},
        "city": {"default": "", "type": "string"},
        "password": {"type": "string"},
    }
    assert answer(Login, '{"city": "Ghent"}').city == "Ghent"


def test_a_secret_default_is_left_out_of_a_tools_schema():
    def find(api_key: str = "hunter2", password: str = Field("hunter2"), page: str = "first"):
        return [len(api_key), len(password)]

    assert "hunter2" not in (sent := json.dumps(request([find]).tools[0].parameters))
    assert "first" in sent
    assert called(find).data == [7, 7]


def test_writing_refuses_what_does_not_fit():
    for returns, value in [(int, "many"), (Approve, Reject(reason="x")), (float, float("nan")), (str, 5), (int, print)]:
        with pytest.raises(Invalid):
            answer_for(returns).write(value)


class Maker:
    """Makes a type at random, with a value of it and the words that a model must be shown."""

    def __init__(self, seed):
        self.chance, self.words = random.Random(seed), []

    def word(self):
        self.words.append(f"w{len(self.words)}x")
        return self.words[-1]

    def any(self, depth):
        makers = [self.scalar, self.enum, self.flag, self.literal]
        if depth:
            makers += [self.record, self.record, self.union, self.collection]
        return self.chance.choice(makers)(depth - 1)

    def scalar(self, depth):
        return self.chance.choice([(int, 7), (str, "null"), (date, date(2027, 1, 2)), (Decimal, Decimal("1.10"))])

    def enum(self, depth):
        name = self.word()
        cls = Enum("E", {self.word(): 1, name: 2} if self.chance.random() < 0.5 else {"A": self.word(), "B": name})
        cls.__doc__ = self.word()
        return cls, list(cls)[1]

    def flag(self, depth):
        cls = Flag("F", [self.word(), self.word()])
        return cls, cls(self.chance.randrange(4))

    def literal(self, depth):
        word = self.word()
        return Literal[self.word(), word], word

    def collection(self, depth):
        kind, value = self.any(depth)
        return self.chance.choice(
            [
                (list[kind], [value]),
                (dict[str, kind], {"k": value}),
                (tuple[int, kind], (1, value)),
                (kind | None, None),
            ]
        )

    def field(self, depth):
        kind, value = self.any(depth)
        note = self.chance.choice([self.word, lambda: Field(description=self.word()), object])()
        return Annotated[kind, note], value

    def record(self, depth):
        fields = {self.word(): self.field(depth) for _ in range(self.chance.randint(1, 3))}
        return self.build(
            fields, self.chance.choice(["Plain", "Aliased"]), self.chance.choice(["model", "dataclass", "dict"])
        )

    def build(self, fields, name, form):
        kinds = {key: kind for key, (kind, _) in fields.items()}
        if form == "model":
            aliased = {key: (kind, Field(alias=f"{key}_")) for key, kind in kinds.items()} if name == "Aliased" else {}
            config = ConfigDict(validate_by_name=True)
            cls = create_model(name, __doc__=self.word(), __config__=config, **(kinds | aliased))
        elif form == "dataclass":
            cls = dataclasses.make_dataclass(name, kinds.items(), namespace={"__doc__": self.word()})
        else:
            cls = TypedDict(name, kinds)
        return cls, cls(**{key: value for key, (_, value) in fields.items()})

    def union(self, depth):
        fields = {self.word(): self.field(depth)}
        (first, _), (second, value) = (
            self.build(fields, self.word(), self.chance.choice(["model", "dataclass"])) for _ in range(2)
        )
        return first | second, value


@pytest.mark.parametrize("seed", range(60))
def test_every_word_is_sent_and_every_value_comes_back(seed):
    maker = Maker(seed)
    kind, value = maker.record(2)

    def take(it):
        return it == value

    take.__annotations__ = {"it": kind}
    sent, text = request([take], returns=kind), answer_for(kind).write(value)
    for shown in (json.dumps(sent.schema), json.dumps(sent.tools[0].parameters)):
        assert [word for word in maker.words if word not in shown] == []
    jsonschema.validate(json.loads(text), sent.schema)
    assert answer(kind, text) == value
    assert called(take, f'{{"it": {text}}}').data is True
