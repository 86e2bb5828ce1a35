"""Write the stream's words, in the order in which draws use them, for a battery of tests.

python tools/words.py 2 | dieharder -a -g 200    # for draws of two words each
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np

from mvdist._core import driver
from mvdist.kernels.blocks import Block, store_rows
from mvdist.kernels.compiler.functions import implements
from mvdist.kernels.compiler.hints import OutRows
from mvdist.kernels.run import fill
from mvdist.kernels.variates.bits import FIRST, Stream, take_random


class RawWords(NamedTuple):
    length: int


@implements(fill)
def _fill(law: RawWords, stream: Stream, block: Block, out: OutRows) -> None:
    store_rows(take_random(stream, block, FIRST, law.length), block, out)


if __name__ == "__main__":
    count, seed = int(sys.argv[1]), driver.fix_seed(0)
    words = np.empty((8192, count), np.uint64)
    for first in itertools.count(0, len(words)):
        driver.draw(RawWords(count), seed, first, words, 1, 1)
        sys.stdout.buffer.write(words.data)
