/*
 * buffers.c
 *	  Looks at shared buffers.  Used by every process that verifies.
 *
 * The "peek" functions take no lock and may see a buffer in mid-change.  They
 * serve healthy pages, and can only raise a suspicion.  The others lock
 * briefly, and are for suspects.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/resowner.h"

#include "compat.h"
#include "io/buffers.h"
#include "wait.h"

/* A write that takes longer leaves the page undecided, for a later look. */
#define WRITE_PATIENCE_MS 20

static RelFileLocator
locator_of(const BgvFork *fork)
{
	return (RelFileLocator){fork->tablespace, fork->database, fork->number};
}

static BufferTag
tag_of(const BgvFork *fork, BlockNumber block)
{
	RelFileLocator locator = locator_of(fork);
	BufferTag tag;

	InitBufferTag(&tag, &locator, fork->fork, block);
	return tag;
}

/* The id of the block's buffer, or -1.  It may be reused at any moment. */
int
bgv_buffer_find(const BgvFork *fork, BlockNumber block)
{
	BufferTag tag = tag_of(fork, block);
	uint32 hash = BufTableHashCode(&tag);
	LWLock *partition = BufMappingPartitionLock(hash);
	int buffer_id;

	LWLockAcquire(partition, LW_SHARED);
	buffer_id = BufTableLookup(&tag, hash);
	LWLockRelease(partition);
	return buffer_id;
}

static BgvBufferState
state_from_flags(uint32 flags)
{
	if (!(flags & BM_VALID))
		return BGV_BUFFER_ABSENT;
	if (flags & BM_IO_IN_PROGRESS)
		return BGV_BUFFER_WRITING;
	if (!(flags & BM_DIRTY))
		return BGV_BUFFER_CLEAN;
	if (flags & BM_IO_ERROR)
		return BGV_BUFFER_WRITE_FAILED;
	return (flags & BM_PERMANENT) ? BGV_BUFFER_DIRTY
								  : BGV_BUFFER_DIRTY_UNLOGGED;
}

BgvBufferState
bgv_buffer_state(const BgvFork *fork, BlockNumber block)
{
	BufferTag tag = tag_of(fork, block);
	int buffer_id = bgv_buffer_find(fork, block);
	BufferDesc *header;
	uint32 flags;
	bool same_page;

	if (buffer_id < 0)
		return BGV_BUFFER_ABSENT;
	header = GetBufferDescriptor(buffer_id);
	flags = LockBufHdr(header);
	same_page = BufferTagsEqual(&header->tag, &tag);
	UnlockBufHdr(header, flags);

	/* A buffer takes another tag only after its write has ended. */
	return same_page ? state_from_flags(flags) : BGV_BUFFER_ABSENT;
}

/*
 * Unless this returns BGV_BUFFER_WRITING, every write of the block that was
 * under way at the call has ended.
 */
BgvBufferState
bgv_buffer_await_write(const BgvFork *fork, BlockNumber block)
{
	double deadline = bgv_clock_ms() + WRITE_PATIENCE_MS;
	BgvBufferState state;

	while ((state = bgv_buffer_state(fork, block)) == BGV_BUFFER_WRITING &&
		   bgv_clock_ms() < deadline)
		bgv_wait(BGV_WAIT_RETRY, 1);
	return state;
}

BgvBufferState
bgv_buffer_pinned_state(Buffer buffer)
{
	return state_from_flags(
		pg_atomic_read_u32(&GetBufferDescriptor(buffer - 1)->state));
}

/* Pins the block's buffer if it has a valid one.  Needs a resource owner. */
Buffer
bgv_buffer_pin(const BgvFork *fork, BlockNumber block)
{
	Buffer buffer = bgv_buffer_find(fork, block) + 1;

	if (buffer != InvalidBuffer &&
		ReadRecentBuffer(locator_of(fork), fork->fork, block, buffer))
		return buffer;
	return InvalidBuffer;
}

/* Copies the block's buffer, and says what state the copy had. */
BgvBufferState
bgv_buffer_copy(const BgvFork *fork, BlockNumber block, char *page)
{
	static ResourceOwner outside_transaction;
	ResourceOwner callers_owner = CurrentResourceOwner;
	BgvBufferState state = BGV_BUFFER_ABSENT;
	Buffer buffer;

	if (outside_transaction == NULL)
		outside_transaction = ResourceOwnerCreate(NULL, "bgverify");
	if (callers_owner == NULL)
		CurrentResourceOwner = outside_transaction;

	/* Nothing releases that owner's pin, so nothing may interrupt. */
	HOLD_INTERRUPTS();
	buffer = bgv_buffer_pin(fork, block);
	if (buffer != InvalidBuffer)
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		memcpy(page, BufferGetPage(buffer), BLCKSZ);
		state = bgv_buffer_pinned_state(buffer);
		UnlockReleaseBuffer(buffer);
	}
	RESUME_INTERRUPTS();
	CurrentResourceOwner = callers_owner;
	return state;
}

/* The page as a query would see it: from its buffer, or else its file. */
BgvPageState
bgv_current_page(const BgvFork *fork, BlockNumber block, char *page)
{
	if (bgv_buffer_copy(fork, block, page) != BGV_BUFFER_ABSENT)
		return PageIsNew((Page) page) ? BGV_PAGE_ZERO : BGV_PAGE_SOUND;
	return bgv_read_page(fork, block, BGV_READ_CACHED, page);
}

bool
bgv_buffer_peek_tag(int buffer_id, BgvFork *fork, BlockNumber *block)
{
	BufferDesc *header = GetBufferDescriptor(buffer_id);
	BufferTag tag = header->tag;

	*fork = (BgvFork){BGV_TAG_DATABASE(&tag), BGV_TAG_TABLESPACE(&tag),
					  BufTagGetRelNumber(&tag), BufTagGetForkNum(&tag)};
	*block = tag.blockNum;
	return (pg_atomic_read_u32(&header->state) & BM_VALID) != 0;
}

/* The buffer's page, if it seems to hold this block and to be clean. */
const char *
bgv_buffer_peek_page(int buffer_id, const BgvFork *fork, BlockNumber block)
{
	BufferDesc *header = GetBufferDescriptor(buffer_id);
	BufferTag tag = tag_of(fork, block);

	if (!BufferTagsEqual(&header->tag, &tag) ||
		state_from_flags(pg_atomic_read_u32(&header->state)) !=
			BGV_BUFFER_CLEAN)
		return NULL;
	return BufferBlocks + (size_t) buffer_id * BLCKSZ;
}
