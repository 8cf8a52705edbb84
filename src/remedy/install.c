/*
 * install.c
 *	  Puts good pages into a primary's shared buffers, and logs them.  Runs in
 *	  repairs, with the relation held.
 *
 * All that was judged before is a forecast.  Each page is judged again with its
 * buffer locked, and the lock is kept until it is logged.  So a failure at any
 * step leaves the page either as it was or on its way to being right.
 *
 * A dirty buffer that the server cannot write fails every checkpoint from then
 * on, so whatever would stop that write is a reason to refuse.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xloginsert.h"
#include "storage/bufmgr.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "compat.h"
#include "io/walposition.h"
#include "page/mask.h"
#include "remedy/batch.h"
#include "remedy/offer.h"
#include "wait.h"

#define PIN_PATIENCE_MS 1000

static const char *const has_changed = "it has changed during the repair";
static const char *const is_in_use = "another process keeps its buffer in use";
static const char *const left_memory = "its good copy has just left memory";

typedef struct Installer
{
	Relation relation;
	int fd; /* of the batch's segment */
} Installer;

/*
 * To reach a block, the server opens each segment up to its own for writing,
 * and requires the earlier ones to be exactly full.  Its own may be yet to
 * make.
 */
const char *
bgv_segments_objection(const BgvFork *fork, BlockNumber block, bool is_new)
{
	for (uint32 segno = 0; segno + is_new <= block / RELSEG_SIZE; segno++)
	{
		BgvSegment segment = {.fork = *fork, .segno = segno};
		char path[BGV_PATH_SIZE];

		bgv_segment_path(fork, segno, path);
		if (access(path, R_OK | W_OK) != 0)
			return psprintf("the server cannot write to file \"%s\": %m", path);
		if (segno < block / RELSEG_SIZE &&
			(bgv_stat_segment(&segment) != 0 || segment.blocks != RELSEG_SIZE))
			return psprintf(
				"the server cannot write past file \"%s\", which is not exactly full",
				path);
	}
	return NULL;
}

/* Is the buffer what a read made of the damage, with no change since? */
bool
bgv_buffer_is_damage(const BgvBadPage *bad, const char *buffer)
{
	return PageIsNew((Page) buffer) ||
		   (bgv_state_was_read(bad->state) &&
			bgv_pages_are_alike(buffer, bad->image, bad->block, bad->layout));
}

/* To the server, a block past the end of its file is one that it cannot read.
 */
const char *
bgv_absent_buffer_objection(const BgvBadPage *bad, const char *buffer,
							BgvBufferState state)
{
	BgvBadPage unreadable = *bad;

	unreadable.state = BGV_PAGE_UNREADABLE;
	return bgv_buffer_objection(&unreadable, buffer, state);
}

/*
 * An image replaces the page on every standby and in crash recovery, so it is
 * logged only where WAL and page are known to agree.  A sequence's WAL runs
 * ahead of its page: an image would move it back, and values would be drawn
 * twice.  Without an image a crash may undo the repair, but no more.
 */
static void
dirty_and_log(Relation relation, const BgvBadPage *bad, Buffer buffer)
{
	START_CRIT_SECTION();
	MarkBufferDirty(buffer);
	if (RelationIsPermanent(relation) && !PageIsNew(BufferGetPage(buffer)) &&
		bgv_page_has_fingerprint(bad->layout, bad->block))
		log_newpage_buffer(buffer, false);
	END_CRIT_SECTION();
}

/* Before it writes a buffer, the server flushes WAL up to its LSN. */
static const char *
own_buffer_objection(Relation relation, const BgvBadPage *bad, Buffer buffer)
{
	const char *objection =
		(bad->state == BGV_PAGE_ABSENT ? bgv_absent_buffer_objection
									   : bgv_buffer_objection)(
			bad, BufferGetPage(buffer), bgv_buffer_pinned_state(buffer));

	if (objection == NULL && RelationIsPermanent(relation) &&
		bgv_page_lsn(BufferGetPage(buffer)) > bgv_wal_end())
		return "its buffer has an LSN past the end of WAL";
	return objection;
}

static bool
server_can_read(const BgvBadPage *bad)
{
	return bad->state == BGV_PAGE_ZERO || bad->state == BGV_PAGE_STALE ||
		   bad->state == BGV_PAGE_CHANGED ||
		   bad->state == BGV_PAGE_BAD_STRUCTURE;
}

/*
 * For a block that the server cannot read.  RBM_ZERO_AND_LOCK publishes a page
 * of zeros, which would pass for an empty one.  So nothing here can fail, and
 * the buffer is left with the good page or else with what a read would give.
 */
static const char *
fill_new_buffer(const Installer *installer, const BgvBadPage *bad,
				Buffer buffer, const char *good)
{
	PGAlignedBlock now;
	BgvPageState state = BGV_PAGE_SOUND;

	if (!PageIsNew(BufferGetPage(buffer)) ||
		bgv_buffer_pinned_state(buffer) != BGV_BUFFER_CLEAN)
		return has_changed;
	if (pread(installer->fd, now.data, BLCKSZ,
			  (off_t) (bad->block % RELSEG_SIZE) * BLCKSZ) == BLCKSZ)
	{
		bgv_judge_pages(now.data, bad->block, 1, DataChecksumsEnabled(),
						BGV_LAYOUT_UNKNOWN, &state);
		if (!bgv_state_is_bad(state))
		{
			memcpy(BufferGetPage(buffer), now.data, BLCKSZ);
			return has_changed;
		}
	}
	memcpy(BufferGetPage(buffer), good, BLCKSZ);
	return NULL;
}

/*
 * Leaves the good page in a locked buffer, or objects.  Either way the caller
 * releases "locked".  It may hold the extension lock, for which a buffer's
 * holder may be waiting, so that is never waited for.
 */
static const char *
lock_good_page(const Installer *installer, const BgvBatchPage *page,
			   const char *good, Buffer *locked)
{
	const BgvBadPage *bad = &page->bad;
	bool is_own = page->plan == BGV_FROM_MEMORY;
	Buffer buffer = bgv_buffer_pin(&bad->fork, bad->block);

	/* The server checks the OS cache's copy itself; a failure changes nothing.
	 */
	if (buffer == InvalidBuffer &&
		(is_own ? bad->cache_is_good : server_can_read(bad)))
		buffer = ReadBufferExtended(installer->relation, MAIN_FORKNUM,
									bad->block, RBM_NORMAL, NULL);
	if (buffer == InvalidBuffer && is_own)
		return left_memory;
	if (buffer == InvalidBuffer)
	{
		*locked = ReadBufferExtended(installer->relation, MAIN_FORKNUM,
									 bad->block, RBM_ZERO_AND_LOCK, NULL);
		return fill_new_buffer(installer, bad, *locked, good);
	}

	/* Whoever has a pin may be pointing at the bytes that are replaced. */
	if (is_own && bad->state != BGV_PAGE_ABSENT)
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	else if (!(is_own ? ConditionalLockBuffer(buffer)
					  : ConditionalLockBufferForCleanup(buffer)))
	{
		ReleaseBuffer(buffer);
		return is_in_use;
	}
	*locked = buffer;
	if (is_own)
		return own_buffer_objection(installer->relation, bad, buffer);
	if (!bgv_buffer_is_damage(bad, BufferGetPage(buffer)))
		return has_changed;
	memcpy(BufferGetPage(buffer), good, BLCKSZ);
	return NULL;
}

/*
 * A lost block goes into the file with its contents, as an index scan that met
 * zeros there would mark its entry dead.  The buffer's lock keeps out any other
 * write of the block.  If this fails, the buffer is good and no dirtier.
 */
static void
append(Relation relation, BlockNumber block, Buffer buffer)
{
	XLogFlush(bgv_page_lsn(BufferGetPage(buffer)));
	smgrextend(RelationGetSmgr(relation), MAIN_FORKNUM, block,
			   PageSetChecksumCopy(BufferGetPage(buffer), block), false);
}

static const char *
install_page(const Installer *installer, const BgvBatchPage *page,
			 const char *good)
{
	Relation relation = installer->relation;
	bool extends = page->bad.state == BGV_PAGE_ABSENT;
	Buffer buffer = InvalidBuffer;
	const char *objection = NULL;

	if (extends)
	{
		LockRelationForExtension(relation, ExclusiveLock);
		if (lseek(installer->fd, 0, SEEK_END) / BLCKSZ !=
			page->bad.block % RELSEG_SIZE)
			objection = has_changed;
	}
	if (objection == NULL)
		objection = lock_good_page(installer, page, good, &buffer);
	if (objection == NULL && extends)
		append(relation, page->bad.block, buffer);
	if (objection == NULL)
		dirty_and_log(relation, &page->bad, buffer);
	if (buffer != InvalidBuffer)
		UnlockReleaseBuffer(buffer);
	if (extends)
		UnlockRelationForExtension(relation, ExclusiveLock);
	return objection;
}

/* Stops at the first objection, which it returns with its block. */
const char *
bgv_install(const BgvHold *hold, BgvBatch *batch, BlockNumber *block)
{
	Installer installer = {hold->relation};
	const char *objection = NULL;
	char path[BGV_PATH_SIZE];

	bgv_segment_path(&hold->fork, batch->first / RELSEG_SIZE, path);
	installer.fd = OpenTransientFile(path, O_RDONLY);
	if (installer.fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", path));
	for (int i = 0; i < batch->count && objection == NULL; i++)
	{
		BgvBatchPage *page = &batch->pages[i];
		double started = bgv_clock_ms();

		if (page->plan != BGV_FROM_MEMORY && page->plan != BGV_FETCHED)
			continue;
		CHECK_FOR_INTERRUPTS();
		*block = page->bad.block;
		while ((objection = install_page(&installer, page,
										 batch->good[i].data)) == is_in_use &&
			   bgv_clock_ms() - started < PIN_PATIENCE_MS)
			bgv_wait_since(BGV_WAIT_RETRY, started);
		if (objection == NULL)
			page->plan = BGV_WRITTEN;
	}
	CloseTransientFile(installer.fd);
	return objection;
}

/*
 * Writes these blocks' dirty buffers, as eviction would.  No checkpoint is
 * needed to make a page durable whose image is in the WAL.
 */
void
bgv_write_out(const BgvFork *fork, BlockNumber first, int count)
{
	for (int i = 0; i < count; i++)
	{
		Buffer buffer = bgv_buffer_pin(fork, first + i);

		if (buffer == InvalidBuffer)
			continue;
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		FlushOneBuffer(buffer);
		UnlockReleaseBuffer(buffer);
	}
}
