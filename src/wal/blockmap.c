/*
 * blockmap.c
 *	  Keeps the blocks that wait for a checkpoint, in fixed memory.  Runs in the
 *	  sweeper.
 *
 * Blocks and forks are each an array with a hash index.  Only bgv_map_tidy()
 * moves or removes any, so a round can walk the array while records are added.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "state/suspects.h"
#include "wal/blockmap.h"

/* 2 GB of changed pages for each checkpoint, in 12 MB at the most. */
#define MAX_BLOCKS 262144
#define MAX_FORKS 32768

#define NOWHERE PG_UINT32_MAX

/* Open addressing.  A slot holds a place in the array plus one, or 0. */
typedef struct HashIndex
{
	uint32 *slots;
	uint32 mask;
} HashIndex;

static BgvFreshBlock *blocks;
static BgvFreshFork *forks;
static uint32 block_count;
static uint32 fork_count;
static uint32 verified_count;
static HashIndex block_index;
static HashIndex fork_index;
static XLogRecPtr ended_redo;
static XLogRecPtr begun_redo;

static uint32 *
fork_slot(const BgvFork *fork)
{
	uint32 hash = murmurhash32(fork->number * 4 + fork->fork +
							   murmurhash32(fork->database));

	for (;; hash++)
	{
		uint32 *slot = &fork_index.slots[hash & fork_index.mask];

		if (*slot == 0 ||
			memcmp(&forks[*slot - 1].fork, fork, sizeof(BgvFork)) == 0)
			return slot;
	}
}

static uint32 *
block_slot(uint32 fork, BlockNumber block)
{
	for (uint32 hash = murmurhash32(block + murmurhash32(fork));; hash++)
	{
		uint32 *slot = &block_index.slots[hash & block_index.mask];

		if (*slot == 0 || (blocks[*slot - 1].block == block &&
						   blocks[*slot - 1].fork == fork))
			return slot;
	}
}

/* An index is at most half full, and so small while the server is quiet. */
static void
empty_index(HashIndex *index, uint32 count)
{
	for (index->mask = 255; index->mask / 2 < count;)
		index->mask = index->mask * 2 + 1;
	memset(index->slots, 0, (index->mask + 1) * sizeof(uint32));
}

static void
index_forks(void)
{
	empty_index(&fork_index, fork_count);
	for (uint32 i = 0; i < fork_count; i++)
		*fork_slot(&forks[i].fork) = i + 1;
}

static void
index_blocks(void)
{
	empty_index(&block_index, block_count);
	for (uint32 i = 0; i < block_count; i++)
		*block_slot(blocks[i].fork, blocks[i].block) = i + 1;
}

/* Must be called first.  Memory costs nothing until it is used. */
void
bgv_map_clear(void)
{
	if (blocks == NULL)
	{
		MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);

		blocks = palloc(sizeof(BgvFreshBlock) * MAX_BLOCKS);
		forks = palloc(sizeof(BgvFreshFork) * MAX_FORKS);
		block_index.slots = palloc(sizeof(uint32) * MAX_BLOCKS * 2);
		fork_index.slots = palloc(sizeof(uint32) * MAX_FORKS * 2);
		MemoryContextSwitchTo(callers_memory);
	}
	block_count = fork_count = verified_count = 0;
	index_forks();
	index_blocks();
}

bool
bgv_map_is_full(void)
{
	return block_count == MAX_BLOCKS - 1 || fork_count == MAX_FORKS - 1;
}

static uint32
find_or_add_fork(const BgvFork *fork)
{
	uint32 *slot = fork_slot(fork);

	if (*slot != 0)
		return *slot - 1;
	if (bgv_map_is_full())
		return NOWHERE;
	forks[fork_count] = (BgvFreshFork){*fork, .cut_block = InvalidBlockNumber};
	*slot = ++fork_count;
	if (fork_count > fork_index.mask / 2)
		index_forks();
	return fork_count - 1;
}

/* The redo pointers of the last checkpoints to have ended and to have begun. */
void
bgv_map_set_checkpoints(XLogRecPtr ended, XLogRecPtr begun)
{
	ended_redo = ended;
	begun_redo = begun;
}

/* Is the last mention the best that the block's next check could go by? */
static bool
last_is_worth_keeping(const BgvFreshBlock *block, BgvClaim claim,
					  XLogRecPtr lsn)
{
	XLogRecPtr redo = block->first_lsn <= ended_redo ? ended_redo : begun_redo;

	/* A hint must not push out the change before it. */
	if (claim < block->last_claim)
		return true;
	return block->last_lsn <= redo && lsn > redo &&
		   block->last_claim >= block->first_claim;
}

static void
mention(BgvFreshBlock *block, BgvClaim claim, XLogRecPtr lsn)
{
	if (claim == BGV_CLAIM_FREED)
		block->first_claim = claim = BGV_CLAIM_NONE;
	else if (block->state == BGV_BLOCK_PENDING &&
			 last_is_worth_keeping(block, claim, lsn))
	{
		block->first_lsn = block->last_lsn;
		block->first_claim = block->last_claim;
	}
	block->last_lsn = lsn;
	block->last_claim = claim;
	if (block->state == BGV_BLOCK_VERIFIED)
	{
		block->first_lsn = lsn;
		block->first_claim = claim;
		block->state = BGV_BLOCK_PENDING;
		verified_count--;
	}
}

/* "lsn" is the end of the record.  Returns false if there is no room. */
bool
bgv_map_note(const BgvFork *fork, BlockNumber block, BgvLayout layout,
			 BgvClaim claim, XLogRecPtr lsn)
{
	uint32 place = find_or_add_fork(fork);
	uint32 *slot;

	if (place == NOWHERE)
		return false;
	if (layout != BGV_LAYOUT_UNKNOWN)
		forks[place].layout = layout;
	slot = block_slot(place, block);
	if (*slot == 0)
	{
		if (block_count == MAX_BLOCKS - 1)
			return false;
		blocks[block_count] =
			(BgvFreshBlock){place, block, .state = BGV_BLOCK_VERIFIED};
		verified_count++;
		*slot = ++block_count;
	}
	mention(&blocks[*slot - 1], claim, lsn);
	if (block_count > block_index.mask / 2)
		index_blocks();
	return true;
}

/* Several cuts count as the deepest, at the time of the last. */
static void
cut(BgvFreshFork *fork, BlockNumber block, XLogRecPtr lsn)
{
	fork->cut_block = Min(fork->cut_block, block);
	fork->cut_lsn = Max(fork->cut_lsn, lsn);
}

/* The record at "lsn" has removed the fork's blocks from this one on. */
void
bgv_map_cut(const BgvFork *fork, BlockNumber block, XLogRecPtr lsn)
{
	uint32 slot = *fork_slot(fork);

	if (slot != 0)
		cut(&forks[slot - 1], block, lsn);
}

void
bgv_map_cut_database(Oid database, XLogRecPtr lsn)
{
	for (uint32 i = 0; i < fork_count; i++)
	{
		if (forks[i].fork.database == database)
			cut(&forks[i], 0, lsn);
	}
}

/* For WAL that was not read, and so may have removed anything. */
void
bgv_map_cut_all(XLogRecPtr lsn)
{
	for (uint32 i = 0; i < fork_count; i++)
		cut(&forks[i], 0, lsn);
}

static bool
is_cut(const BgvFreshBlock *block, XLogRecPtr lsn)
{
	return block->block >= forks[block->fork].cut_block &&
		   lsn <= forks[block->fork].cut_lsn;
}

static int
compare_forks(const void *a, const void *b)
{
	return bgv_fork_compare(&forks[*(const uint32 *) a].fork,
							&forks[*(const uint32 *) b].fork);
}

#define PLACE_OF(b) ((uint64) (b)->fork << 32 | (b)->block)
#define ST_SORT sort_blocks
#define ST_ELEMENT_TYPE BgvFreshBlock
#define ST_COMPARE(a, b)                                                       \
	((PLACE_OF(a) > PLACE_OF(b)) - (PLACE_OF(a) < PLACE_OF(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Keeps the forks that have blocks, in order, and with their cuts applied. */
static void
tidy_forks(void)
{
	uint32 *places = palloc0(sizeof(uint32) * 2 * fork_count);
	uint32 *order = places + fork_count;
	BgvFreshFork *kept = palloc(sizeof(BgvFreshFork) * fork_count);
	uint32 count = 0;

	for (uint32 i = 0; i < block_count; i++)
	{
		if (places[blocks[i].fork]++ == 0)
			order[count++] = blocks[i].fork;
	}
	qsort(order, count, sizeof(uint32), compare_forks);
	for (uint32 i = 0; i < count; i++)
	{
		kept[i] = (BgvFreshFork){forks[order[i]].fork, forks[order[i]].layout,
								 InvalidBlockNumber};
		places[order[i]] = i;
	}
	for (uint32 i = 0; i < block_count; i++)
		blocks[i].fork = places[blocks[i].fork];
	fork_count = count;
	memcpy(forks, kept, sizeof(BgvFreshFork) * count);
	pfree(kept);
	pfree(places);
}

/* Drops what is verified, and sorts the rest as a pass would.  Counts that. */
int
bgv_map_tidy(void)
{
	uint32 count = 0;

	for (BgvFreshBlock *block = blocks; block < blocks + block_count; block++)
	{
		if (is_cut(block, block->first_lsn))
			block->first_claim = BGV_CLAIM_NONE;
		if (is_cut(block, block->last_lsn))
			block->last_claim = BGV_CLAIM_NONE;
		if (block->state != BGV_BLOCK_VERIFIED)
			blocks[count++] = *block;
	}
	block_count = count;
	verified_count = 0;
	tidy_forks();
	sort_blocks(blocks, block_count);
	index_forks();
	index_blocks();
	return (int) block_count;
}

int
bgv_map_count(void)
{
	return (int) block_count;
}

int
bgv_map_pending(void)
{
	return (int) (block_count - verified_count);
}

BgvFreshBlock *
bgv_map_block(int index)
{
	return &blocks[index];
}

const BgvFreshFork *
bgv_map_fork(const BgvFreshBlock *block)
{
	return &forks[block->fork];
}

/*
 * Has the checkpoint that began at "redo" written this block?  If so, its first
 * mention becomes the strongest one that this checkpoint covers.
 */
bool
bgv_map_advance(BgvFreshBlock *block, XLogRecPtr redo)
{
	if (block->state != BGV_BLOCK_PENDING || block->first_lsn > redo)
		return false;
	if (block->last_lsn > redo)
		return true;
	if (block->last_claim >= block->first_claim ||
		is_cut(block, block->first_lsn))
	{
		block->first_lsn = block->last_lsn;
		block->first_claim = block->last_claim;
	}
	else
	{
		block->last_lsn = block->first_lsn;
		block->last_claim = block->first_claim;
	}
	return true;
}

/* What the first mention asks of the page; invalid if it may even be gone. */
XLogRecPtr
bgv_map_least_lsn(const BgvFreshBlock *block)
{
	if (block->first_claim == BGV_CLAIM_NONE || is_cut(block, block->first_lsn))
		return InvalidXLogRecPtr;
	return block->first_claim == BGV_CLAIM_LSN ? block->first_lsn : BGV_ANY_LSN;
}

/* The first mention is dealt with.  A later one waits for its checkpoint. */
void
bgv_map_settle(BgvFreshBlock *block)
{
	block->state = block->last_lsn == block->first_lsn ? BGV_BLOCK_VERIFIED
													   : BGV_BLOCK_PENDING;
	block->first_lsn = block->last_lsn;
	block->first_claim = block->last_claim;
	verified_count += block->state == BGV_BLOCK_VERIFIED;
}

size_t
bgv_map_largest_encoding(void)
{
	return sizeof(fork_count) + sizeof(BgvFreshFork) * MAX_FORKS +
		   sizeof(BgvFreshBlock) * MAX_BLOCKS;
}

void
bgv_map_encode(StringInfo bytes)
{
	appendBinaryStringInfo(bytes, (char *) &fork_count, sizeof(fork_count));
	appendBinaryStringInfo(bytes, (char *) forks,
						   (int) (sizeof(BgvFreshFork) * fork_count));
	appendBinaryStringInfo(bytes, (char *) blocks,
						   (int) (sizeof(BgvFreshBlock) * block_count));
}

/*
 * The last round's blocks become pending again: a device that lies about a
 * write can read it back from its own cache until the power fails.
 */
bool
bgv_map_decode(const char *bytes, size_t length)
{
	uint32 count;
	size_t fork_bytes;
	bool valid = true;

	if (length < sizeof(count))
		return false;
	memcpy(&count, bytes, sizeof(count));
	length -= sizeof(count);
	fork_bytes = sizeof(BgvFreshFork) * count;
	if (count >= MAX_FORKS || fork_bytes > length ||
		(length - fork_bytes) / sizeof(BgvFreshBlock) >= MAX_BLOCKS)
		return false;
	fork_count = count;
	block_count = (length - fork_bytes) / sizeof(BgvFreshBlock);
	verified_count = 0;
	memcpy(forks, bytes + sizeof(count), fork_bytes);
	memcpy(blocks, bytes + sizeof(count) + fork_bytes,
		   sizeof(BgvFreshBlock) * block_count);
	for (uint32 i = 0; i < fork_count; i++)
		valid &= (uint32) forks[i].layout < BGV_LAYOUTS &&
				 (uint32) forks[i].fork.fork <= MAX_FORKNUM;
	for (uint32 i = 0; i < block_count; i++)
	{
		valid &= blocks[i].fork < fork_count;
		blocks[i].state = BGV_BLOCK_PENDING;
	}
	if (!valid)
		block_count = fork_count = 0;
	index_forks();
	index_blocks();
	return valid;
}
