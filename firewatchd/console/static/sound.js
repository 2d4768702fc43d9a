// The alarm tone. It loops in the audio thread, so a throttled background tab keeps sounding.

const SAMPLE_RATE = 16000;
const PULSE_SECONDS = 0.5;
const VOLUME = 0.5;

const context = new AudioContext();
let alarmSource = null;

// A browser starts audio only after a user gesture.
for (const type of ["click", "keydown"]) addEventListener(type, () => context.resume(), true);

/** Plays `pulseCount` pulses of `frequency` Hz, then a pause. */
function playPulses(frequency, pulseCount, loop) {
  const buffer = new AudioBuffer({
    length: SAMPLE_RATE * (pulseCount + 1),
    sampleRate: SAMPLE_RATE,
  });
  const samples = buffer.getChannelData(0);
  for (let index = 0; index < SAMPLE_RATE * pulseCount; index++) {
    const seconds = (index % SAMPLE_RATE) / SAMPLE_RATE;
    const envelope = Math.max(0, Math.min(1, seconds * 100, (PULSE_SECONDS - seconds) * 100));
    const phase = 2 * Math.PI * frequency * seconds;
    samples[index] = VOLUME * envelope * (Math.sin(phase) + Math.sin(3 * phase) / 3);
  }
  const source = new AudioBufferSourceNode(context, { buffer, loop });
  source.connect(context.destination);
  source.start();
  return source;
}

const playAlarmPattern = (loop) => playPulses(880, 3, loop);

export const isSoundBlocked = () => context.state !== "running";

export const playTestSound = () => alarmSource ?? playAlarmPattern(false);

/** Two low pulses: the page has stopped showing alarms. */
export const playWarningSound = () => isSoundBlocked() || playPulses(440, 2, false);

export function setAlarmSound(isOn) {
  if (isOn) {
    alarmSource ??= playAlarmPattern(true);
  } else {
    alarmSource?.stop();
    alarmSource = null;
  }
}
