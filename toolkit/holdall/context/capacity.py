"""How large the model's window is: what the caller said, corrected by what the provider refuses."""

from holdall.context import policy


class Capacity:
    def __init__(self, window: int) -> None:
        self.known = window
        """From the caller or the model, or from an error that named the limit."""
        self._guess: int | None = None
        self._replies_on_guess = 0
        self._is_guess_credible = False
        self._largest_accepted = 0

    @property
    def window(self) -> int:
        return min(self.known, self._guess or self.known)

    def guess(self, window: int, refused_tokens: int) -> None:
        """Try a smaller window, after an overflow that named no usable limit."""
        self._guess = window
        self._replies_on_guess = 0
        # A refusal of what has fitted before, or would fit any model, says nothing about the window.
        self._is_guess_credible = refused_tokens > max(self._largest_accepted, policy.SMALLEST_WINDOW)

    def accepted(self, tokens: int) -> None:
        """A guess is only kept for a while. If it was right, finding it again costs one refused request."""
        self._largest_accepted = max(self._largest_accepted, tokens)
        self._replies_on_guess += 1
        if not self._is_guess_credible or self._replies_on_guess > policy.GUESS_LASTS:
            self.forget_guess()

    def forget_guess(self) -> None:
        self._guess = None
