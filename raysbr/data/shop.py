"""Settings of the simulated shop."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from raysbr.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Shop(Settings):
    """Each effect is the share of clicks that follow from one earlier click. 0 is off."""

    transitions: Share = 0.1  # from the last click
    order: Share = 0.25  # from the third-last click
    dwell: Share = 0.65  # from the latest click with a long dwell, the last one aside
    cross_domain: Share = 0.3  # from the other domain's last click; the others share the rest
    items_table: bool = False  # with a title, a category and a price for each item
    content: Share = 0.6  # with that table: a random item of the last click's category
    event_types: bool = False  # views, carts and purchases
    cart: Share = 0.6  # with those types: from the latest item that was put in the cart
    domains: int = Field(default=1, ge=1, le=2)
    sessions: int = Field(default=1200, ge=20, le=10_000_000)
    items: int = Field(default=50, ge=2, le=10_000_000)
    topics: int = Field(default=0, ge=0)  # random clicks stay in one, and have a long tail
    min_clicks: int = Field(default=10, ge=2)
    max_clicks: int = Field(default=14, le=200)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.transitions + self.order + self.dwell > 1 + 1e-9:
            raise ValueError("transitions, order and dwell add up to more than 1")
        if self.topics > self.items:
            raise ValueError("there are more topics than items")
        if self.min_clicks > self.max_clicks:
            raise ValueError("min_clicks is above max_clicks")
        return self
