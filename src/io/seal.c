/*
 * seal.c
 *	  Guards what bgverify reads back, as its files rot like any others.  Pure
 *	  functions.
 *
 * The seal follows the contents, so other tools find those at the start.
 */
#include "postgres.h"

#include "crc.h"
#include "io/seal.h"

void
bgv_seal(StringInfo contents, BgvFileFormat format)
{
	pg_crc32c crc;

	appendBinaryStringInfo(contents, (char *) &format, sizeof(format));
	crc = bgv_crc(contents->data, contents->len);
	appendBinaryStringInfo(contents, (char *) &crc, sizeof(crc));
}

/* Takes the seal off.  Returns false, and changes nothing, if it is broken. */
bool
bgv_unseal(StringInfo contents, BgvFileFormat format)
{
	int length = contents->len - (int) BGV_SEAL_SIZE;
	pg_crc32c crc;

	if (length < 0 ||
		memcmp(contents->data + length, &format, sizeof(format)) != 0)
		return false;
	crc = bgv_crc(contents->data, length + sizeof(format));
	if (memcmp(contents->data + length + sizeof(format), &crc, sizeof(crc)) !=
		0)
		return false;
	contents->len = length;
	return true;
}
