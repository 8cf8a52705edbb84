/*
 * seal.h
 *	  Small files that carry a version and a CRC.
 */
#ifndef BGV_SEAL_H
#define BGV_SEAL_H

#include "lib/stringinfo.h"

/* What a file is.  A change of its layout raises the version. */
typedef struct BgvFileFormat
{
	uint32 magic;
	uint32 version;
} BgvFileFormat;

#define BGV_SEAL_SIZE (sizeof(BgvFileFormat) + sizeof(uint32))

extern void bgv_seal(StringInfo contents, BgvFileFormat format);
extern bool bgv_unseal(StringInfo contents, BgvFileFormat format);

#endif
