/** One file of an artifact card. */

import { downloadIcon, fileIcon, imageIcon, saveIcon, spreadsheetIcon } from '@jupyterlab/ui-components';
import React, { useEffect, useState } from 'react';

import { download } from '../actions/artifacts';
import { save, saveLabel } from '../actions/saving';
import { Api, Artifact, ArtifactKey, Preview } from '../api';
import { Icon, TextButton } from '../controls';
import { Parts } from '../parts';
import { reason, size } from '../wording';

const PICTURE = /^image\/(png|jpeg|gif|webp|bmp)$/;
const LARGEST_PICTURE = 16 << 20;

interface CardProps {
  file: ArtifactKey;
  notebook: () => string | undefined;
  parts: Parts;
  /** A change in this has the server asked again. */
  looks: number;
}

function Thumbnail({ api, artifact, notebook }: { api: Api; artifact: Artifact; notebook?: string }) {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    // Fetched rather than linked, since a hub lets no image tag through without a header.
    const made = api.contents(artifact, notebook).then(
      blob => URL.createObjectURL(blob),
      () => undefined
    );
    void made.then(setUrl);
    return () => void made.then(old => old && URL.revokeObjectURL(old));
  }, [api, artifact, notebook]);
  return url ? (
    <div className="cw-Card-preview">
      <img src={url} alt={`Thumbnail of ${artifact.path}`} onError={() => setUrl(undefined)} />
    </div>
  ) : null;
}

function FirstRows({ rows: [head, ...rows] }: { rows: string[][] }) {
  return (
    <table>
      <thead>
        <tr>
          {head.map((text, column) => (
            <th key={column}>{text}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={index}>
            {row.map((text, column) => (
              <td key={column}>{text}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Glimpse({ preview, api, notebook }: { preview: Preview; api: Api; notebook?: string }) {
  const { artifact, rows, lines, no_preview } = preview;
  if (artifact && PICTURE.test(artifact.mime) && !artifact.not_passive && artifact.size <= LARGEST_PICTURE) {
    return <Thumbnail api={api} artifact={artifact} notebook={notebook} />;
  }
  if (no_preview) {
    return <p className="cw-Card-remark cw-detail">{no_preview}</p>;
  }
  return rows || lines ? (
    <div className="cw-Card-preview">{rows ? <FirstRows rows={rows} /> : <pre>{lines?.join('\n')}</pre>}</div>
  ) : null;
}

function whereaboutsOf({ artifact, saved_as }: Preview): string | null {
  if (saved_as) {
    return `Saved as ${saved_as}`;
  }
  if (artifact?.exported) {
    return `${artifact.exported} no longer has this version.`;
  }
  return artifact?.not_exported ? `Not exported: ${artifact.not_exported}` : null;
}

export function ArtifactCard({ file, notebook, parts, looks }: CardProps): JSX.Element {
  const [preview, setPreview] = useState<Preview>();
  const [error, setError] = useState<string>();
  const path = notebook();
  useEffect(() => {
    parts.api.preview(file, path).then(setPreview, failure => setError(reason(failure)));
  }, [parts, file, path, looks]);

  const artifact = preview?.artifact;
  const whereabouts = preview && whereaboutsOf(preview);
  const icon = artifact?.mime.startsWith('image/') ? imageIcon : preview?.rows ? spreadsheetIcon : fileIcon;
  return (
    <div className="cw-Card" role="group" aria-label={`Artifact ${file.path}`}>
      <div className="cw-Card-head">
        <Icon icon={icon} />
        <bdi className="cw-name" title={file.path}>
          {file.path}
        </bdi>
        {artifact && <span className="cw-detail">{size(artifact.size)}</span>}
        {artifact?.warning && <span className="cw-tag cw-mod-warning">{artifact.warning}</span>}
        {preview && !artifact && (
          <span className="cw-detail">Expired. Run the cell again to make it anew.</span>
        )}
        {error && !preview && <span className="cw-detail">{error}</span>}
        {artifact && (
          <span className="cw-actions">
            <TextButton
              label="Download"
              subject={file.path}
              icon={downloadIcon}
              onClick={() => download(parts, artifact, notebook())}
            />
            {path && (
              <TextButton
                label={saveLabel(artifact)}
                subject={file.path}
                icon={saveIcon}
                onClick={() => save(parts, artifact, notebook() ?? path)}
              />
            )}
          </span>
        )}
      </div>
      {whereabouts && <p className="cw-Card-remark cw-detail">{whereabouts}</p>}
      {preview && parts.preferences.isOn('showPreviews') && (
        <Glimpse preview={preview} api={parts.api} notebook={path} />
      )}
    </div>
  );
}
