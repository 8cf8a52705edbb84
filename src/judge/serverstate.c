/*
 * serverstate.c
 *	  Checks the small files in which the server keeps its state across a
 *	  restart: replication slots and origins, snapshots for logical decoding,
 *	  and prepared transactions.  Runs in the sweeper.
 *
 * Most of them come and go at any time.  So a missing one is a fault only if
 * the server still has in memory what the file stands for.
 */
#include "postgres.h"

#include <fnmatch.h>
#include <unistd.h>

#include "replication/slot.h"
#include "storage/fd.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "db/transaction.h"
#include "judge/look.h"
#include "state/store.h"

#define SLOT_DIRECTORY "pg_replslot"
#define PREPARED_DIRECTORY "pg_twophase"
#define SNAPSHOT_DIRECTORY "pg_logical/snapshots"

/* A prepared transaction's file name ends with this many digits of its ID. */
#define XID_DIGITS 8

/* These files begin with a magic number and the CRC of the rest. */
#define SLOT_MAGIC 0x1051CA1
#define SNAPSHOT_MAGIC 0x51A1E001

/* The others end with the CRC of all before it. */
#define CRC_AT_END 0

/* Returns NULL, or what is wrong with the file.  Sets "error" as reads do. */
static const char *
file_fault(BgvLook *look, const char *path, uint32 magic, int *error)
{
	StringInfoData contents;
	const char *fault = bgv_look_read(look, path, &contents, error);
	size_t last_word = Max(contents.len - (int) sizeof(pg_crc32c), 0);

	if (*error == 0 && magic == CRC_AT_END)
		fault = bgv_crc_fault(&contents, last_word, 0, last_word);
	else if (*error == 0)
		fault = bgv_crc_fault(&contents, sizeof(uint32), 2 * sizeof(uint32),
							  contents.len);
	if (*error == 0 && fault == NULL && magic != CRC_AT_END &&
		memcmp(contents.data, &magic, sizeof(magic)) != 0)
		fault = "the file has the wrong magic number";
	pfree(contents.data);
	return fault;
}

static BgvFinding *
report(BgvLook *look, const char *path, const char *fault)
{
	return bgv_look_fault(look, BGV_KIND_CLUSTER_FILE, InvalidOid, path, fault);
}

static bool
has_path(const List *paths, const char *path)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		if (strcmp(lfirst(cell), path) == 0)
			return true;
	}
	return false;
}

/* The paths of the entries that match.  A bad directory is reported apart. */
static List *
list_directory(BgvLook *look, const char *path, const char *pattern)
{
	DIR *directory = AllocateDir(path);
	List *paths = NIL;
	struct dirent *entry;

	while (directory != NULL && (errno = 0, entry = readdir(directory)) != NULL)
	{
		if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
			paths = lappend(paths, psprintf("%s/%s", path, entry->d_name));
	}
	if (errno != 0 && errno != ENOENT)
		look->omission = psprintf("directory \"%s\" could not be read", path);
	FreeDir(directory);
	return paths;
}

/*
 * The directories that the slots in memory must have.  Creating or dropping a
 * slot holds the first lock until memory and disk agree again.
 */
static List *
slots_in_memory(void)
{
	List *paths = NIL;

	LWLockAcquire(ReplicationSlotAllocationLock, LW_SHARED);
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		if (slot->in_use)
			paths = lappend(paths, psprintf(SLOT_DIRECTORY "/%s",
											NameStr(slot->data.name)));
	}
	LWLockRelease(ReplicationSlotControlLock);
	LWLockRelease(ReplicationSlotAllocationLock);
	return paths;
}

/* A start takes each directory here for a slot, unless it ends in ".tmp". */
static bool
slot_exists(const char *path)
{
	return (fnmatch("*.tmp", path, 0) != 0 &&
			access(psprintf("%s/.", path), F_OK) == 0) ||
		   has_path(slots_in_memory(), path);
}

static void
check_slot(BgvLook *look, const char *directory)
{
	const char *path = psprintf("%s/state", directory);
	const char *fault;
	int error;

	/* A slot of one name can be dropped and created again between any two. */
	for (int tries = 0; tries < 3; tries++)
	{
		fault = file_fault(look, path, SLOT_MAGIC, &error);
		if (fault == NULL || !slot_exists(directory))
			return;
	}
	report(look, path, fault);
}

static void
check_slots(BgvLook *look)
{
	List *on_disk = list_directory(look, SLOT_DIRECTORY, "*");
	List *in_memory = slots_in_memory();
	ListCell *cell;

	foreach(cell, on_disk)
		check_slot(look, lfirst(cell));
	foreach(cell, in_memory)
	{
		if (!has_path(on_disk, lfirst(cell)))
			check_slot(look, lfirst(cell));
	}
}

static bool
is_prepared_path(const char *path)
{
	const char *name = path + sizeof(PREPARED_DIRECTORY);

	return fnmatch(PREPARED_DIRECTORY "/*", path, 0) == 0 &&
		   strlen(name) >= XID_DIGITS &&
		   strspn(name, "0123456789ABCDEF") == strlen(name);
}

typedef struct Prepared
{
	TransactionId xid;
	bool unfinished;
} Prepared;

static void
ask_if_unfinished(void *argument)
{
	Prepared *prepared = argument;

	prepared->unfinished = TransactionIdIsNormal(prepared->xid) &&
						   TransactionIdIsInProgress(prepared->xid);
}

/* A transaction stops counting as in progress before its file is removed. */
static bool
is_still_prepared(BgvLook *look, const char *path)
{
	Prepared prepared = {strtoul(path + strlen(path) - XID_DIGITS, NULL, 16)};

	if (bgv_run_in_transaction(ask_if_unfinished, &prepared) != NULL)
		look->omission = psprintf("file \"%s\" could not be judged", path);
	return prepared.unfinished;
}

/* Returns false once the transaction has ended. */
static bool
check_prepared(BgvLook *look, const char *path)
{
	int error;
	const char *fault = file_fault(look, path, CRC_AT_END, &error);

	if (fault == NULL)
		return true;

	/* A checkpoint writes the file in place, and holds this lock meanwhile. */
	if (LWLockAcquireOrWait(TwoPhaseStateLock, LW_EXCLUSIVE))
		LWLockRelease(TwoPhaseStateLock);
	fault = file_fault(look, path, CRC_AT_END, &error);
	if (error == ENOENT && !is_still_prepared(look, path))
		return false;
	if (fault != NULL)
		report(look, path, fault);
	return true;
}

/*
 * The server does not tell which prepared transactions it has written out.  So
 * the witnesses of a missing file are an earlier look, or its open finding.
 */
static void
check_prepared_transactions(BgvLook *look)
{
	static List *seen_before;
	List *paths = list_directory(look, PREPARED_DIRECTORY, "*");
	List *seen = NIL;
	BgvFinding finding;
	ListCell *cell;
	int cursor = 0;

	foreach(cell, seen_before)
	{
		if (!has_path(paths, lfirst(cell)))
			paths = lappend(paths, lfirst(cell));
	}
	while (bgv_store_next_in(&cursor, InvalidOid, InvalidOid, &finding))
	{
		if (is_prepared_path(finding.path) && !has_path(paths, finding.path))
			paths = lappend(paths, pstrdup(finding.path));
	}
	foreach(cell, paths)
	{
		if (is_prepared_path(lfirst(cell)) &&
			check_prepared(look, lfirst(cell)))
		{
			MemoryContext callers = MemoryContextSwitchTo(TopMemoryContext);

			seen = lappend(seen, pstrdup(lfirst(cell)));
			MemoryContextSwitchTo(callers);
		}
	}
	list_free_deep(seen_before);
	seen_before = seen;
}

/* For a file that is put in place whole, and that the server can do without. */
static void
check_if_present(BgvLook *look, const char *path, uint32 magic,
				 BgvSeverity severity)
{
	int error;
	const char *fault = file_fault(look, path, magic, &error);

	if (fault != NULL && error != ENOENT)
		report(look, path, fault)->severity = severity;
}

void
bgv_look_at_server_state(BgvLook *look)
{
	List *snapshots = list_directory(look, SNAPSHOT_DIRECTORY, "*.snap");
	ListCell *cell;

	check_slots(look);
	check_prepared_transactions(look);
	check_if_present(look, "pg_logical/replorigin_checkpoint", CRC_AT_END,
					 BGV_ERROR);
	foreach(cell, snapshots)
		check_if_present(look, lfirst(cell), SNAPSHOT_MAGIC, BGV_WARNING);
}
