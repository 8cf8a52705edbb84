/*
 * hold.c
 *	  Locks the relation that owns a file, without connecting to its database.
 *	  Runs in sessions and the healer.
 *
 * Locks and buffers belong to the cluster; only the catalog caches belong to
 * one database.  So the catalogs are read here page by page.  That takes no
 * worker slot, and works where a damaged catalog keeps every session out.  The
 * pages are private copies, since a hint bit could log a damaged one.
 *
 * The file's existence could not stand in for this: a dropped relation's files
 * and buffers go only after its lock has been released.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlogutils.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_database.h"
#include "catalog/pg_index.h"
#include "catalog/pg_tablespace_d.h"
#include "storage/fd.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "crc.h"
#include "io/buffers.h"
#include "remedy/hold.h"
#include "state/strictreads.h"

/* A scan can miss a row that is being updated. */
#define SCAN_TRIES 3

/* The server's pg_filenode.map. */
typedef struct RelationMap
{
	int32 magic;
	uint32 count;
	struct
	{
		Oid relid;
		Oid number;
	} entries[(BGV_RELMAP_CRC_OFFSET - 2 * sizeof(int32)) / (2 * sizeof(Oid))];
	pg_crc32c crc;
} RelationMap;

/* The fixed part of any row that is sought here. */
typedef union Row
{
	FormData_pg_class class;
	FormData_pg_database database;
	FormData_pg_index index;
} Row;

typedef struct Search
{
	Oid oid; /* the first column, or InvalidOid for any */

	/* For pg_class, optionally: the relation of this file. */
	const BgvFork *file;
	Oid default_tablespace;

	Row row;
} Search;

static const BgvFork shared_directory = {.tablespace = GLOBALTABLESPACE_OID};

/* Given one of a mapped catalog's two numbers, returns the other, or 0. */
static Oid
look_up_in_map(const BgvFork *directory, Oid relid, Oid number)
{
	char path[BGV_PATH_SIZE];
	RelationMap map;
	ssize_t bytes = -1;
	int fd;

	bgv_directory_path(directory->database, directory->tablespace, path);
	LWLockAcquire(RelationMappingLock, LW_SHARED);
	fd = OpenTransientFile(psprintf("%s/pg_filenode.map", path), O_RDONLY);
	if (fd >= 0)
	{
		bytes = read(fd, &map, sizeof(map));
		CloseTransientFile(fd);
	}
	LWLockRelease(RelationMappingLock);
	if (bytes != sizeof(map) ||
		map.crc != bgv_crc(&map, offsetof(RelationMap, crc)))
		return InvalidOid;
	for (uint32 i = 0; i < Min(map.count, lengthof(map.entries)); i++)
	{
		if (map.entries[i].relid == relid)
			return map.entries[i].number;
		if (map.entries[i].number == number)
			return map.entries[i].relid;
	}
	return InvalidOid;
}

static bool
has_committed(TransactionId xid)
{
	return !TransactionIdIsInProgress(xid) && TransactionIdDidCommit(xid);
}

static bool
is_live(HeapTupleHeader tuple)
{
	if (!HeapTupleHeaderXminCommitted(tuple) &&
		(HeapTupleHeaderXminInvalid(tuple) ||
		 !has_committed(HeapTupleHeaderGetRawXmin(tuple))))
		return false;
	if ((tuple->t_infomask & HEAP_XMAX_INVALID) ||
		HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_infomask))
		return true;
	return !(tuple->t_infomask & HEAP_XMAX_COMMITTED) &&
		   !has_committed(HeapTupleHeaderGetUpdateXid(tuple));
}

static bool
matches(const Search *search)
{
	const FormData_pg_class *form = &search->row.class;

	if (search->file == NULL)
		return !OidIsValid(search->oid) || form->oid == search->oid;
	return form->relfilenode == search->file->number &&
		   form->relpersistence != RELPERSISTENCE_TEMP &&
		   search->file->tablespace == (OidIsValid(form->reltablespace)
											? form->reltablespace
											: search->default_tablespace);
}

static bool
search_page(char *page, BlockNumber block, Search *search)
{
	if (PageIsNew((Page) page) ||
		bgv_structure_fault(page, block, BGV_LAYOUT_HEAP) != NULL)
		return false;
	for (int offset = PageGetMaxOffsetNumber((Page) page); offset > 0; offset--)
	{
		ItemId item = PageGetItemId((Page) page, offset);
		HeapTupleHeader tuple;

		if (!ItemIdIsNormal(item))
			continue;
		tuple = (HeapTupleHeader) PageGetItem((Page) page, item);
		if (tuple->t_hoff >= ItemIdGetLength(item))
			continue;
		memset(&search->row, 0, sizeof(Row));
		memcpy(&search->row, (char *) tuple + tuple->t_hoff,
			   Min(sizeof(Row), ItemIdGetLength(item) - tuple->t_hoff));
		if (matches(search) && is_live(tuple))
			return true;
	}
	return false;
}

/* Starts at "block", and leaves it at the row.  Skips damaged pages. */
static bool
search_file(const BgvFork *file, Search *search, BlockNumber *block)
{
	for (int ends = 0; ends <= SCAN_TRIES;)
	{
		PGAlignedBlock page;
		BgvPageState state = bgv_current_page(file, *block, page.data);
		BgvSegment segment = {.fork = *file, .segno = *block / RELSEG_SIZE};

		CHECK_FOR_INTERRUPTS();
		if (state == BGV_PAGE_SOUND && search_page(page.data, *block, search))
			return true;
		if (state != BGV_PAGE_SOUND && (bgv_stat_segment(&segment) != 0 ||
										*block % RELSEG_SIZE >= segment.blocks))
		{
			*block = 0;
			ends++;
		}
		else
			++*block;
	}
	return false;
}

/* The messages tell this process of a truncation that it has waited for. */
static void
lock_relation(const LockRelId *lock, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, lock->dbId, lock->relId);
	(void) LockAcquire(&tag, mode, false, false);
	AcceptInvalidationMessages();
}

/* The lock keeps the catalog from being rewritten meanwhile. */
static bool
search_catalog(const BgvFork *directory, Oid catalog, Search *search,
			   BlockNumber *block)
{
	LockRelId lock = {catalog, directory->database};
	BgvFork file = *directory;
	Search own_row = {.oid = catalog};
	BlockNumber start = 0;
	bool found;

	lock_relation(&lock, AccessShareLock);
	file.number = look_up_in_map(directory, catalog, InvalidOid);
	if (catalog == IndexRelationId &&
		search_catalog(directory, RelationRelationId, &own_row, &start))
		file.number = own_row.row.class.relfilenode;

	/* Tests of a transaction's status rely on a recent snapshot's bounds. */
	InvalidateCatalogSnapshot();
	(void) GetCatalogSnapshot(catalog);
	found = OidIsValid(file.number) && search_file(&file, search, block);
	InvalidateCatalogSnapshot();
	UnlockRelationId(&lock, AccessShareLock);
	return found;
}

/* Locks a database as a new session does.  With InvalidOid, any will do. */
static bool
lock_database(Oid database, BgvFork *directory)
{
	Search search = {.oid = database};
	BlockNumber block = 0;

	if (OidIsValid(database))
		LockSharedObject(DatabaseRelationId, database, 0, RowExclusiveLock);
	if (!search_catalog(&shared_directory, DatabaseRelationId, &search, &block))
		return false;
	if (!OidIsValid(database))
		return lock_database(search.row.database.oid, directory);
	*directory = (BgvFork){database, search.row.database.dattablespace};
	return search.row.database.datconnlimit != DATCONNLIMIT_INVALID_DB;
}

/* The committed owner of the file, as of now. */
static bool
find_owner(BgvHold *hold, FormData_pg_class *form)
{
	const BgvFork *fork = &hold->fork;
	Search search = {.oid = look_up_in_map(fork, InvalidOid, fork->number)};
	BgvFork directory = {0};

	/* The two that are needed to find the others must be found without. */
	*form = (FormData_pg_class){.oid = search.oid,
								.relam = HEAP_TABLE_AM_OID,
								.relpersistence = RELPERSISTENCE_PERMANENT,
								.relkind = RELKIND_RELATION};
	if (search.oid == DatabaseRelationId)
		return true;
	if (!lock_database(OidIsValid(fork->database) ? fork->database
												  : MyDatabaseId,
					   &directory))
		return false;
	if (search.oid == RelationRelationId)
	{
		if (search_catalog(&directory, RelationRelationId, &search,
						   &hold->class_block))
			*form = search.row.class;
		return directory.tablespace == fork->tablespace;
	}
	if (!OidIsValid(search.oid))
		search =
			(Search){.file = fork, .default_tablespace = directory.tablespace};
	else if (OidIsValid(fork->database) &&
			 directory.tablespace != fork->tablespace)
		return false;
	if (!search_catalog(&directory, RelationRelationId, &search,
						&hold->class_block))
		return false;
	*form = search.row.class;
	if (form->relkind != RELKIND_INDEX || form->oid < FirstNormalObjectId)
		return true;

	/* A concurrent build writes past shared buffers, under a weak lock. */
	search = (Search){.oid = form->oid};
	return search_catalog(&directory, IndexRelationId, &search,
						  &hold->index_block) &&
		   search.row.index.indisready;
}

typedef struct Call
{
	BgvHold *hold;
	BgvWork work;
	void *argument;
	bool is_owned;
} Call;

static void
lock_and_work(void *argument)
{
	Call *call = argument;
	BgvHold *hold = call->hold;
	Oid known = hold->owner.names.relid;
	LockRelId lock = {.dbId = hold->fork.database};
	FormData_pg_class form;

	if (!find_owner(hold, &form) || (OidIsValid(known) && form.oid != known))
		return;
	lock.relId = form.oid;
	lock_relation(&lock, hold->excludes_vacuum ? ShareUpdateExclusiveLock
											   : RowExclusiveLock);
	if (!find_owner(hold, &form) || form.oid != lock.relId)
		return;
	call->is_owned = true;
	hold->owner.names.relid = form.oid;
	hold->frozen_xid = form.relfrozenxid;
	hold->min_multixact = form.relminmxid;
	hold->owner.rules = bgv_class_rules(&form);
	if (call->work == NULL)
		return;

	/* A failed read must not make a buffer of the damage. */
	bgv_make_reads_strict();
	hold->relation = CreateFakeRelcacheEntry((RelFileLocator){
		hold->fork.tablespace, hold->fork.database, hold->fork.number});
	hold->relation->rd_rel->relpersistence = form.relpersistence;
	hold->relation->rd_lockInfo.lockRelId = lock;
	PG_TRY();
	{
		call->work(call->argument);
	}
	PG_FINALLY();
	{
		FreeFakeRelcacheEntry(hold->relation);
		hold->relation = NULL;
	}
	PG_END_TRY();
}

/*
 * Does the work, if any, while the file can be neither dropped nor truncated.
 * Its memory and locks end with it.  Returns false if no relation that is
 * committed and ready is seen to own the file.
 */
bool
bgv_hold(BgvHold *hold, BgvWork work, void *argument)
{
	Call call = {hold, work, argument, false};
	ErrorData *error = bgv_run_in_transaction(lock_and_work, &call);

	if (error != NULL)
		ReThrowError(error);
	return call.is_owned;
}
