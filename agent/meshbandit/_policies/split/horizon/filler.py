"""The order in which a site takes a period's measurements."""

from random import Random

from meshbandit._rewards import Pick, PlanFiller


class ShuffledFiller(PlanFiller):
    """Measures a period's arms in random order, so that a trend in the rewards favours none."""

    assumes_no_drift = False

    def __init__(self, arms: int, secret: bytes) -> None:
        super().__init__(arms)
        self._secret = secret

    def pick(self, serial: int, room: float) -> Pick:
        owed = self.owed_by_arm()
        if not (owed and room):
            return super().pick(serial, room)
        random = Random(self._secret + serial.to_bytes(8))
        return Pick(random.choices(list(owed), list(owed.values()))[0], True)
