"""How a program is laid out in 64-bit words, which is all that its writer and the compiled interpreter share."""

PRODUCT, GELU, GELU_BACK, SCALED, DOTS, TRANSPOSED, ADAM = range(7)
UNTILED, BY_ROWS, BY_INNER = range(3)  # which of an instruction's sizes runs over a tile of points
PERIODS = (1, 4, 8, 16)  # the numbers of values that an entry of a product's left factor may hold
MOST_LOOPS = 7

# An operand: its address is that of a slot, plus an offset, plus steps for the chunk, the tile and each loop. In bytes.
SLOT, OFFSET, CHUNK_STEP, POINT_STEP, ROW_STEP, COLUMN_STEP, LOOP_STEPS = range(7)
OPERAND = LOOP_STEPS + MOST_LOOPS
# An instruction, which has four operands. Slot 0 is the null address, for one that is absent.
OPERATION, ROWS, INNER, COLUMNS, PERIOD, TILED, OPERANDS = range(7)
INSTRUCTION = OPERANDS + 4 * OPERAND
# A phase, which its instructions follow.
COUNT, TASKS, POINTS, TILE, SIZES = range(5)
PHASE = SIZES + MOST_LOOPS
# One run. The slots' addresses follow, and from `FLAGS` on, each phase's count of finished chunks and their claims.
CODE, PHASES, CHUNKS, YIELD, FLAGS, ARRIVALS, SLOTS = range(7)
