/*
 * compat.h
 *	  Every difference between the supported PostgreSQL majors.
 */
#ifndef BGV_COMPAT_H
#define BGV_COMPAT_H

#include "access/xlog.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "common/controldata_utils.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/relmapper.h"
#include "utils/syscache.h"

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 190000
#error "bgverify supports PostgreSQL 14 to 18"
#endif

#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#include "storage/procsignal.h"

/* Has every process close its relation files, and forget their sizes. */
#define BGV_CAN_CLOSE_FILES_EVERYWHERE true
#define bgv_close_files_everywhere()                                           \
	WaitForProcSignalBarrier(                                                  \
		EmitProcSignalBarrier(PROCSIGNAL_BARRIER_SMGRRELEASE))

/* Has "request" called when the server takes requests for shared memory. */
#define BGV_HOOK_SHMEM_REQUEST(previous, request)                              \
	((previous) = shmem_request_hook, shmem_request_hook = (request))

#define BGV_RECORD_CRC(decoder) ((decoder)->record->header.xl_crc)
#define BGV_FLUSH_POSITION() GetFlushRecPtr(NULL)
#define BGV_NULLS_NOT_DISTINCT(index) ((index)->indnullsnotdistinct)

/* Leaves each as it is if there is none. */
static inline void
bgv_default_collation_versions(char **recorded, char **actual)
{
	LOCAL_FCINFO(call, 1);
	Datum database = ObjectIdGetDatum(MyDatabaseId);
	bool isnull;
	Datum version =
		SysCacheGetAttr(DATABASEOID, SearchSysCacheCopy1(DATABASEOID, database),
						Anum_pg_database_datcollversion, &isnull);

	if (!isnull)
		*recorded = TextDatumGetCString(version);
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){database, false};
	version = pg_database_collation_actual_version(call);
	if (!call->isnull)
		*actual = TextDatumGetCString(version);
}
#else
/* Its header needs those of ICU, which a build of bgverify does not. */
extern char *get_collation_actual_version(char provider, const char *locale);

#define BGV_HOOK_SHMEM_REQUEST(previous, request)                              \
	((previous) = NULL, (request) ())
#define BGV_RECORD_CRC(decoder) ((decoder)->decoded_record->xl_crc)
#define BGV_FLUSH_POSITION() GetFlushRecPtr()
#define XLogRecGetBlock(decoder, id) (&(decoder)->blocks[id])
#define XLogRecMaxBlockId(decoder) ((decoder)->max_block_id)
#define BGV_NULLS_NOT_DISTINCT(index) false
#define BGV_CAN_CLOSE_FILES_EVERYWHERE false
#define bgv_close_files_everywhere() ((void) 0)
#define MarkGUCPrefixReserved EmitWarningsOnPlaceholders
#define GetWALInsertionTimeLine() ThisTimeLineID

static inline void
bgv_default_collation_versions(char **recorded, char **actual)
{
	*actual = get_collation_actual_version(
		COLLPROVIDER_LIBC, GetConfigOption("lc_collate", false, false));
}

/*
 * The server does not export the end of the record being replayed, but moves
 * the minimum recovery point there before it writes any page of that record.
 */
static inline XLogRecPtr
GetCurrentReplayRecPtr(TimeLineID *timeline)
{
	bool crc_ok;
	ControlFileData *control = get_controlfile(DataDir, &crc_ok);
	XLogRecPtr replayed = GetXLogReplayRecPtr(timeline);
	XLogRecPtr end = Max(replayed, control->minRecoveryPoint);

	pfree(control);
	return end;
}

static inline void
InitMaterializedSRF(FunctionCallInfo fcinfo, bits32 flags)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (result == NULL || !(result->allowedModes & SFRM_Materialize))
		elog(ERROR,
			 "set-valued function called in context that cannot accept a set");
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	get_call_result_type(fcinfo, NULL, &result->setDesc);
	result->setResult = tuplestore_begin_heap(true, false, work_mem);
	result->returnMode = SFRM_Materialize;
	MemoryContextSwitchTo(caller);
}
#endif

#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#include "varatt.h"

#define BGV_RELMAP_CRC_OFFSET 520
#define BGV_LOCATOR_FIELD rlocator
#define BGV_DROPPED_FIELD xlocators
#define BGV_LOCATOR_PARTS(l) (l)->dbOid, (l)->spcOid, (l)->relNumber
#define BGV_SLOT_IS_INVALIDATED(data) ((data)->invalidated != RS_INVAL_NONE)
#define BGV_TAG_TABLESPACE(tag) ((tag)->spcOid)
#define BGV_TAG_DATABASE(tag) ((tag)->dbOid)
#define bgv_find_setting(name) find_option(name, false, false, ERROR)
#else
#include "utils/relfilenodemap.h"

#define BGV_RELMAP_CRC_OFFSET 504
#define BGV_LOCATOR_FIELD rnode
#define BGV_DROPPED_FIELD xnodes
#define BGV_LOCATOR_PARTS(l) (l)->dbNode, (l)->spcNode, (l)->relNode
#define BGV_SLOT_IS_INVALIDATED(data) false /* its position is cleared */
#define BGV_TAG_TABLESPACE(tag) ((tag)->rnode.spcNode)
#define BGV_TAG_DATABASE(tag) ((tag)->rnode.dbNode)
#define RelFileLocator RelFileNode
#define RelidByRelfilenumber RelidByRelfilenode
#define RelationMapOidToFilenumber RelationMapOidToFilenode
#define InitBufferTag(tag, locator, fork, block)                               \
	INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#define BufferTagsEqual(a, b) BUFFERTAGS_EQUAL(*(a), *(b))
#define BufTagGetForkNum(tag) ((tag)->forkNum)
#define BufTagGetRelNumber(tag) ((tag)->rnode.relNode)

/* The name must be that of a built-in setting. */
static inline struct config_generic *
bgv_find_setting(const char *name)
{
	struct config_generic **setting = get_guc_variables();

	while (strcmp((*setting)->name, name) != 0)
		setting++;
	return *setting;
}
#endif

#if PG_VERSION_NUM >= 170000
#define BGV_MY_PROC_NUMBER MyProcNumber
#else
#include "storage/backendid.h"

#define BGV_MY_PROC_NUMBER MyBackendId
#define TransamVariables ShmemVariableCache
#define WaitEventExtensionNew(name) ((void) (name), PG_WAIT_EXTENSION)
#endif

#if PG_VERSION_NUM >= 180000
#define BGV_INDEX_BEGINSCAN(table, index, snapshot)                            \
	index_beginscan(table, index, snapshot, NULL, 0, 0)
#else
#define BGV_INDEX_BEGINSCAN(table, index, snapshot)                            \
	index_beginscan(table, index, snapshot, 0, 0)
#define pgstat_prepare_report_checksum_failure(database) ((void) 0)
#endif

#endif
