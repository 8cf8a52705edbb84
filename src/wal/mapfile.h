/*
 * mapfile.h
 *	  Keeps the map of blocks across a restart.
 */
#ifndef BGV_MAPFILE_H
#define BGV_MAPFILE_H

#include "access/xlogdefs.h"
#include "port/pg_crc32c.h"

/* The last record that the map has taken in. */
typedef struct BgvWalAnchor
{
	XLogRecPtr start; /* invalid if there is none */
	XLogRecPtr end;
	pg_crc32c crc;
} BgvWalAnchor;

extern size_t bgv_mapfile_save(BgvWalAnchor anchor);
extern BgvWalAnchor bgv_mapfile_load(void);
extern void bgv_mapfile_remove(void);

#endif
