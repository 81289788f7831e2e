"""The bodies of requests and replies. Requests are checked by these, and OpenAPI shows both."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    WithJsonSchema,
)

from ordrec_cli.data.histories import LeaveOut
from ordrec_cli.server import limits
from ordrec_cli.serving.ranking import Rank

NO_NUL = r"^[^\x00]*$"  # neither HDF5 nor PostgreSQL can store it


def _or_number(longest: int) -> WithJsonSchema:
    text = {"type": "string", "minLength": 1, "maxLength": longest, "pattern": NO_NUL}
    return WithJsonSchema({"anyOf": [text, {"type": "number"}]})


T = TypeVar("T")
Id = Annotated[
    str,
    Field(min_length=1, max_length=limits.MAX_ID_LENGTH, pattern=NO_NUL),
    _or_number(limits.MAX_ID_LENGTH),
]
Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_ID_LENGTH, pattern=NO_NUL)]
Text = Annotated[str, Field(max_length=limits.MAX_TEXT_LENGTH, pattern=NO_NUL)]
Whole = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
Number = Whole | Annotated[StrictFloat, Field(allow_inf_nan=False)]
Value = StrictBool | Number | Text
Few = Annotated[list[T], Field(max_length=limits.MAX_RULES, fail_fast=True)]
Named = Annotated[dict[Name, T], Field(max_length=limits.MAX_RULES)]
Batch = Annotated[list[T], Field(max_length=limits.MAX_BATCH, fail_fast=True)]
# Never a lone text, which the library might take for the name of a file.
Ids = Annotated[list[Id], Field(max_length=limits.MAX_LISTED, fail_fast=True)]
Attributes = Named[Value | Few[Text] | None]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    def given(self) -> dict[str, Any]:
        """What was sent, so that the defaults are the library's."""
        return self.model_dump(exclude_unset=True, exclude_none=True)


class Step(Body):
    item: Id
    level: Id | None = Field(None, description="A rating, or an action of a log.")
    time: Number | Name | None = Field(None, description="A date, or seconds since 1970.")


class Event(Step):
    user: Id
    id: Id | None = Field(None, description="An id that was sent before is stored once.")


class Events(Body):
    events: Batch[Event]


class Person(Body):
    user: Id | None = None
    history: Annotated[list[Step], Field(max_length=limits.MAX_HISTORY, fail_fast=True)] | None = (
        Field(None, description="Oldest first. It counts for this request, and is not stored.")
    )


class Filters(Body):
    top: Annotated[StrictInt, Field(ge=1, le=limits.MAX_TOP)] = 10
    where: Few[Text] | Named[Value | Few[Value]] | Text | None = Field(
        None, examples=[["genres=Comedy", "price<20"]]
    )
    candidates: Ids | None = None
    exclude: Ids | None = None
    min_support: Annotated[StrictInt, Field(ge=0, lt=2**31)] | None = None
    max_per: Named[Whole] | Few[Text] | Text | None = Field(None, examples=[{"brand": 2}])
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] | None = None
    boost: Few[Text] | Named[Number | Named[Number]] | Text | None = Field(
        None, examples=[["genres=Comedy:1.5"]]
    )


class Recommend(Filters, Person):
    explain: StrictBool | None = None
    rank: Rank | None = None
    leave_out: LeaveOut | None = None
    liked: Id | None = None


class Similar(Filters):
    item: Id


class Pair(Body):
    user: Id
    item: Id


class Pairs(Body):
    pairs: Batch[Pair]


class Row(BaseModel, extra="allow"):
    """With the other columns that the command of the same name writes."""

    item: str
    score: float | None


class Items(BaseModel):
    items: list[Row]
    warnings: list[str]


class Recommended(Items):
    model: dict[str, Any]


class Predictions(BaseModel):
    predictions: list[Row]
    warnings: list[str]


class Stored(BaseModel):
    stored: int = Field(description="How many of the events were new.")
    warnings: list[str]


class Done(BaseModel):
    status: Literal["ok"] = "ok"


class Mistake(BaseModel):
    detail: str = Field(description="The cause.")
