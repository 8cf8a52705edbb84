/*
 * fscall.h
 *	  Calls into a filesystem that may never answer.
 */
#ifndef BGV_FSCALL_H
#define BGV_FSCALL_H

#include "shmem.h"

/* Long enough for a disk to spin up, and less than a missed heartbeat. */
#define BGV_HUNG_AFTER_SECONDS 25

typedef void (*BgvFsWork)(void *argument);

extern const BgvSharedArea bgv_fscall_area;

extern bool bgv_is_in_tablespace(const char *path);
extern void bgv_fs_call(const char *path, BgvFsWork work, void *argument);
extern void bgv_fs_watch(const char *path, BgvFsWork work, void *argument);
extern void bgv_fs_move_on(const char *path);
extern int bgv_fs_open(const char *path, int flags);
extern void bgv_fs_find_hung(char *path);

#endif
