/*
 * commitlog.c
 *	  Checks that pg_xact and pg_multixact have every page that some database
 *	  still needs.  Runs in the sweeper.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/multixact.h"
#include "access/slru.h"
#include "access/transam.h"
#include "storage/fd.h"

#include "db/databases.h"
#include "judge/look.h"

/* The layouts of these logs, which the server keeps to itself. */
#define XACTS_PER_PAGE (BLCKSZ * 4)
#define OFFSETS_PER_PAGE (BLCKSZ / 4)
#define MEMBERS_PER_PAGE (BLCKSZ / 20 * 4)

static char *
log_segment_path(const char *directory, uint32 entry, uint32 per_page)
{
	return psprintf("%s/%04X", directory,
					entry / per_page / SLRU_PAGES_PER_SEGMENT);
}

/* Entries from "oldest" up to "next" must be in their files.  They wrap. */
static void
check_log(BgvLook *look, const char *directory, uint32 per_page, uint32 oldest,
		  uint32 next)
{
	uint64 per_segment = (uint64) per_page * SLRU_PAGES_PER_SEGMENT;

	for (uint32 entry = oldest; entry != next;)
	{
		uint64 segment_end = Min((entry / per_segment + 1) * per_segment,
								 (uint64) PG_UINT32_MAX + 1);
		uint32 count = Min(segment_end - entry, next - entry);
		BlockNumber needed = (entry + count - 1) % per_segment / per_page + 1;
		char *path = log_segment_path(directory, entry, per_page);
		BlockNumber pages;
		uint32 identity;
		int error = bgv_stat_file(AT_FDCWD, path, &pages, &identity);

		if (error != 0)
			bgv_look_fault(
				look, BGV_KIND_COMMIT_LOG, InvalidOid, path,
				psprintf("could not find the file, which is still needed: %s",
						 strerror(error)));
		else if (pages < needed)
			bgv_look_fault(
				look, BGV_KIND_COMMIT_LOG, InvalidOid, path,
				psprintf("the file has %u pages, and needs more", pages));
		pfree(path);
		entry += count;
	}
}

/* Where a multixact's members begin, or 0 if that cannot be read. */
static uint32
first_member_of(BgvLook *look, MultiXactId multixact)
{
	int fd = BasicOpenFile(
		log_segment_path("pg_multixact/offsets", multixact, OFFSETS_PER_PAGE),
		O_RDONLY);
	off_t place =
		(off_t) (multixact % (OFFSETS_PER_PAGE * SLRU_PAGES_PER_SEGMENT)) *
		(off_t) sizeof(uint32);
	uint32 offset;

	if (fd < 0 || pread(fd, &offset, sizeof(offset), place) != sizeof(offset))
	{
		look->omission =
			"pg_multixact/members could not be checked, as its offsets could not be read";
		offset = 0;
	}
	if (fd >= 0)
		close(fd);
	return offset;
}

/*
 * The last checkpoint wrote all entries before it, and none is removed until
 * every database is past it.
 */
void
bgv_look_at_commit_logs(BgvLook *look, const CheckPoint *checkpoint)
{
	TransactionId next_xid = XidFromFullTransactionId(checkpoint->nextXid);
	TransactionId oldest_xid = next_xid;
	MultiXactId oldest_multixact = checkpoint->nextMulti;
	uint32 oldest_member;

	for (const BgvDatabase *database = bgv_databases.items;
		 database < bgv_databases.items + bgv_databases.count; database++)
	{
		if (TransactionIdIsNormal(database->frozen_xid) &&
			TransactionIdPrecedes(database->frozen_xid, oldest_xid))
			oldest_xid = database->frozen_xid;
		if (MultiXactIdIsValid(database->min_multixact) &&
			MultiXactIdPrecedes(database->min_multixact, oldest_multixact))
			oldest_multixact = database->min_multixact;
	}

	/* pg_resetwal and pg_upgrade can move these past a database's own. */
	if (TransactionIdPrecedes(oldest_xid, checkpoint->oldestXid))
		oldest_xid = checkpoint->oldestXid;
	if (MultiXactIdPrecedes(oldest_multixact, checkpoint->oldestMulti))
		oldest_multixact = checkpoint->oldestMulti;

	if (TransactionIdPrecedes(oldest_xid, next_xid))
		check_log(look, "pg_xact", XACTS_PER_PAGE, oldest_xid, next_xid);
	if (!MultiXactIdPrecedes(oldest_multixact, checkpoint->nextMulti))
		return;
	check_log(look, "pg_multixact/offsets", OFFSETS_PER_PAGE, oldest_multixact,
			  checkpoint->nextMulti);
	oldest_member = first_member_of(look, oldest_multixact);
	if (oldest_member != 0)
		check_log(look, "pg_multixact/members", MEMBERS_PER_PAGE, oldest_member,
				  checkpoint->nextMultiOffset);
}
