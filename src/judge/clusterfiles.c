/*
 * clusterfiles.c
 *	  Checks pg_control, the relation maps, pg_xact and pg_multixact.  Runs in
 *	  the sweeper.
 *
 * These files are rewritten and removed without a lock that could be held
 * across I/O.  So the whole check is repeated, from a fresh list of databases,
 * and only a fault that shows identically three times is reported.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "access/multixact.h"
#include "access/slru.h"
#include "access/transam.h"
#include "catalog/pg_control.h"
#include "catalog/pg_tablespace_d.h"
#include "storage/fd.h"

#include "compat.h"
#include "crc.h"
#include "db/databases.h"
#include "io/ownfile.h"
#include "judge/clusterfiles.h"
#include "state/store.h"
#include "text.h"
#include "wait.h"

#define LOOKS 3
#define PAUSE_BETWEEN_LOOKS_MS 200

/* The layouts of these logs, which the server keeps to itself. */
#define XACTS_PER_PAGE (BLCKSZ * 4)
#define OFFSETS_PER_PAGE (BLCKSZ / 4)
#define MEMBERS_PER_PAGE (BLCKSZ / 20 * 4)

static List *faults;

static void
add_fault(BgvKind kind, Oid database, const char *path, const char *detail)
{
	BgvFinding *finding = palloc(sizeof(BgvFinding));

	bgv_finding_init(finding, kind, BGV_SOURCE_CLUSTER,
					 &(BgvFork){.database = database}, InvalidBlockNumber,
					 InvalidBlockNumber);
	BGV_COPY_TEXT(finding->names.datname, bgv_database_name(database));
	BGV_COPY_TEXT(finding->path, path);
	BGV_COPY_TEXT(finding->detail, detail);
	faults = lappend(faults, finding);
}

void
bgv_report_directory(Oid database, const char *path, int error)
{
	faults = NIL;
	add_fault(BGV_KIND_READ_ERROR, database, path,
			  psprintf("could not read the directory: %s", strerror(error)));
	bgv_store_record(linitial(faults));
}

/* Returns the contents if the CRC at this offset covers what precedes it. */
static const char *
check_crc_file(Oid database, const char *path, size_t crc_offset)
{
	StringInfoData bytes;
	int error = bgv_read_file(path, PG_CONTROL_FILE_SIZE, &bytes);
	pg_crc32c stored;
	pg_crc32c computed;

	if (error == EMFILE || error == ENFILE)
		return NULL;
	if (error != 0 || (size_t) bytes.len < crc_offset + sizeof(stored))
	{
		add_fault(
			error == ENOENT ? BGV_KIND_MISSING_FILE : BGV_KIND_CONTROL_FILE,
			database, path,
			error ? psprintf("could not read the file: %s", strerror(error))
				  : "the file is too short");
		return NULL;
	}
	memcpy(&stored, bytes.data + crc_offset, sizeof(stored));
	computed = bgv_crc(bytes.data, crc_offset);
	if (EQ_CRC32C(stored, computed))
		return bytes.data;
	add_fault(BGV_KIND_CONTROL_FILE, database, path,
			  psprintf("the CRC of the file is %08X, but the file says %08X",
					   computed, stored));
	return NULL;
}

static void
check_relation_map(Oid database, Oid tablespace)
{
	char directory[BGV_PATH_SIZE];
	const char *contents;

	bgv_directory_path(database, tablespace, directory);

	/* An unreadable directory is one finding already. */
	if (access(directory, R_OK | X_OK) != 0 && errno != ENOENT)
		return;
	contents =
		check_crc_file(database, psprintf("%s/pg_filenode.map", directory),
					   BGV_RELMAP_CRC_OFFSET);
	if (contents != NULL)
		pfree((char *) contents);
}

static char *
log_segment_path(const char *directory, uint32 entry, uint32 per_page)
{
	return psprintf("%s/%04X", directory,
					entry / per_page / SLRU_PAGES_PER_SEGMENT);
}

/* Entries from "oldest" up to "next" must be in their files.  They wrap. */
static void
check_log(const char *directory, uint32 per_page, uint32 oldest, uint32 next)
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
			add_fault(
				BGV_KIND_COMMIT_LOG, InvalidOid, path,
				psprintf("could not find the file, which is still needed: %s",
						 strerror(error)));
		else if (pages < needed)
			add_fault(BGV_KIND_COMMIT_LOG, InvalidOid, path,
					  psprintf("the file has %u pages, and needs more", pages));
		pfree(path);
		entry += count;
	}
}

/* Where a multixact's members begin, or 0 if that cannot be read. */
static uint32
first_member_of(MultiXactId multixact)
{
	int fd = BasicOpenFile(
		log_segment_path("pg_multixact/offsets", multixact, OFFSETS_PER_PAGE),
		O_RDONLY);
	off_t place =
		(off_t) (multixact % (OFFSETS_PER_PAGE * SLRU_PAGES_PER_SEGMENT)) *
		(off_t) sizeof(uint32);
	uint32 offset;

	if (fd < 0)
		return 0;
	if (pread(fd, &offset, sizeof(offset), place) != sizeof(offset))
		offset = 0;
	close(fd);
	return offset;
}

/*
 * The last checkpoint wrote all entries before it, and none is removed until
 * every database is past it.
 */
static void
check_transaction_logs(const CheckPoint *checkpoint)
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
		check_log("pg_xact", XACTS_PER_PAGE, oldest_xid, next_xid);
	if (!MultiXactIdPrecedes(oldest_multixact, checkpoint->nextMulti))
		return;
	check_log("pg_multixact/offsets", OFFSETS_PER_PAGE, oldest_multixact,
			  checkpoint->nextMulti);
	oldest_member = first_member_of(oldest_multixact);
	if (oldest_member != 0)
		check_log("pg_multixact/members", MEMBERS_PER_PAGE, oldest_member,
				  checkpoint->nextMultiOffset);
}

static List *
look_once(void)
{
	const ControlFileData *control;

	faults = NIL;
	bgv_databases_refresh();
	control = (const ControlFileData *) check_crc_file(
		InvalidOid, "global/pg_control", offsetof(ControlFileData, crc));
	check_relation_map(InvalidOid, GLOBALTABLESPACE_OID);
	if (!bgv_databases.current)
		return faults;
	for (int i = 0; i < bgv_databases.count; i++)
		check_relation_map(bgv_databases.items[i].oid,
						   bgv_databases.items[i].tablespace);
	if (control != NULL)
		check_transaction_logs(&control->checkPointCopy);
	return faults;
}

static bool
shows_again(const BgvFinding *fault, const List *later)
{
	ListCell *cell;

	foreach(cell, later)
	{
		const BgvFinding *other = lfirst(cell);

		if (strcmp(fault->path, other->path) == 0 &&
			strcmp(fault->detail, other->detail) == 0)
			return true;
	}
	return false;
}

/* Returns true if every file was looked at. */
bool
bgv_check_cluster_files(void)
{
	List *stable = look_once();
	ListCell *cell;

	for (int look = 1; look < LOOKS && stable != NIL; look++)
	{
		List *later;

		bgv_wait_fully(BGV_WAIT_RETRY, PAUSE_BETWEEN_LOOKS_MS);
		later = look_once();
		foreach(cell, stable)
		{
			if (!shows_again(lfirst(cell), later))
				stable = foreach_delete_current(stable, cell);
		}
	}
	foreach(cell, stable)
		bgv_store_record(lfirst(cell));
	return bgv_databases.current;
}
