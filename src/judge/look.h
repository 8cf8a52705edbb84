/*
 * look.h
 *	  One look at the files that belong to no relation, and the checks that
 *	  make it up.
 */
#ifndef BGV_LOOK_H
#define BGV_LOOK_H

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "nodes/pg_list.h"
#include "port/pg_crc32c.h"

#include "state/finding.h"

typedef struct BgvLook
{
	List *faults;		  /* findings, not yet confirmed */
	const char *omission; /* a check that could not be made */
} BgvLook;

/* look.c */
extern BgvFinding *bgv_look_fault(BgvLook *look, BgvKind kind, Oid database,
								  const char *path, const char *detail);
extern const char *bgv_look_read(BgvLook *look, const char *path,
								 StringInfo contents, int *error);
extern const char *bgv_crc_fault(const StringInfoData *contents,
								 size_t crc_offset, size_t start, size_t end);

/* datadir.c */
extern void bgv_look_at_directories(BgvLook *look);
extern const CheckPoint *bgv_look_at_control_files(BgvLook *look);

/* commitlog.c */
extern void bgv_look_at_commit_logs(BgvLook *look,
									const CheckPoint *checkpoint);

/* serverstate.c */
extern void bgv_look_at_server_state(BgvLook *look);

#endif
