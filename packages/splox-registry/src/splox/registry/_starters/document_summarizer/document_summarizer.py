"""An extractive summary: the sentences whose words are most frequent, with repetition marked down (SumBasic)."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

_MAX_SENTENCES = 100
_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!\bMrs\.) (?![a-z])|(?<=[\u3002\uff01\uff1f])"
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]{3,}")
_COMMON = re.compile(
    "about|all|also|and|any|are|been|but|can|could|did|does|each|for|from|had|has|have|her|his|how|into|its|may|more|"
    "not|one|only|other|our|out|over|she|should|some|such|than|that|the|their|them|then|there|these|they|this|those|"
    "very|was|were|what|when|where|which|while|who|will|with|would|you|your"
)


def summarize(
    text: str | None = None,
    file_path: str | None = None,
    max_sentences: int = 5,
    method: str = "extractive",
    encoding: str = "",
) -> dict[str, Any]:
    if text is None and file_path:
        text = Path(file_path).read_text(encoding or json.detect_encoding(Path(file_path).read_bytes()))
    if text is None:
        raise ValueError("There is no text to summarize. Give text or file_path.")
    if method.strip().lower() != "extractive":
        raise ValueError(f"method cannot be {method!r}. The only one is extractive.")
    if not 1 <= max_sentences <= _MAX_SENTENCES:
        raise ValueError(f"max_sentences must be from 1 to {_MAX_SENTENCES}.")
    paragraphs = (" ".join(each.split()) for each in re.split(r"\n[ \t\r]*\n", text))
    parts = [part.strip() for paragraph in paragraphs for part in _BOUNDARY.split(paragraph) if part.strip()]
    sentences = list(dict.fromkeys(parts))
    words = [{word for word in _WORD.findall(each.lower()) if not _COMMON.fullmatch(word)} for each in sentences]
    counts = Counter(word for each in words for word in each)
    weights = {word: count / len(sentences) for word, count in counts.items()}

    def score(index: int) -> tuple[float, int]:
        # The added length keeps a heading of one frequent word from winning.
        return round(sum(weights[word] for word in words[index]) / (len(words[index]) + 3), 9), -index

    left = set(range(len(sentences)))
    chosen: list[int] = []
    while left and len(chosen) < max_sentences:
        chosen.append(best := max(left, key=score))
        left.remove(best)
        for word in words[best]:
            weights[word] /= 2
    summary = " ".join(sentences[index] for index in sorted(chosen))
    return {
        "text": summary,
        "summary": summary,
        "sentences": len(chosen),
        "original_sentences": len(parts),
        "original_length": len(text),
        "summary_length": len(summary),
        "compression_ratio": round(len(summary) / (len(text) or 1), 4),
    }
